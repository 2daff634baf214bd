"""From result files to the record. Each format has a module, and is told by its content."""
