"""One reader for each input format. Each gives the same record."""
