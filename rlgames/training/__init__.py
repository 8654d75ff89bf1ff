"""Playing episodes, learning from them, and the folder that keeps a run."""
