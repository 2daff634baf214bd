"""One module for each subcommand of `perf-helper`."""
