"""Findings as sentences and tables, in no particular format."""
