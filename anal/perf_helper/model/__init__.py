"""Events, CPUs, formulas and the record. Knows no log file and no terminal."""
