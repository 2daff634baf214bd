"""Reads the output of likwid-perfctr."""
