"""From result files to a Profile. Start at read.py, which detects each file's format."""
