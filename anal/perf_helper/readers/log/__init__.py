"""From log files to one table of rows and their counts. Start at `reader`."""
