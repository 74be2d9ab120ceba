"""A run folder: what was asked, what came back, and under which settings."""
