"""Notices and findings: what the numbers mean for the user."""
