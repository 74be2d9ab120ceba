"""Draws what analysis found, and decides nothing."""
