"""Servers that speak OpenAI's chat completions."""

from lcbench.models.compatible.model import Compatible

__all__ = ["Compatible"]
