"""Draws what analysis found, and decides nothing.

Calling `lcbench.report(...)` writes a report, as `help(lcbench.api.report)` describes. Every import of lcbench runs
this file, so it must import nothing.
"""
