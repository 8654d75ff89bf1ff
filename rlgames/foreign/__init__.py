"""What others made: Unity players and PyTorch checkpoints."""
