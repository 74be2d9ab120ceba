"""Simulated models, with a known curve, window and way of truncating. They see only the prompt."""

from lcbench.models.sim.model import Simulated

__all__ = ["Simulated"]
