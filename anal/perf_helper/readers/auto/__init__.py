"""What a profile of `run --auto` needs beyond reading: waits, serial time and region names."""
