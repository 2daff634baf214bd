"""The output formats, each a module with `write(analysis, out, debug)`, and their parts."""
