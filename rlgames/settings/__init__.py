"""Settings: their types, and how defaults, presets, files and options stack."""
