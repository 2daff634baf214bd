"""Plans the passes, runs them and keeps the run folder. Needs no pandas."""
