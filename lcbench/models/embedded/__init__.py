"""A private Ollama: with a small real model for when the user names none, or with a setting of the server's changed."""

from lcbench.models.embedded.cache import Unavailable
from lcbench.models.embedded.programs import find_ollama, find_program
from lcbench.models.embedded.server import MODELS, model_blob, private_ollama

__all__ = ["MODELS", "Unavailable", "find_ollama", "find_program", "model_blob", "private_ollama"]
