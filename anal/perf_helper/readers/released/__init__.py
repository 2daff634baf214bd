"""Reads older logs, by inferring what today's logs state. New features do not belong here."""
