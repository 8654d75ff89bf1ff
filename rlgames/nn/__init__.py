"""Network parts, the optimizer and replay."""
