"""One module for each output format, each with `write(analysis, out, debug)`."""
