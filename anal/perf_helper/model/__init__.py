"""The shared types: events, CPUs, formulas and the profile. No log parsing and no output here."""
