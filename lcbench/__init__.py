"""How much context does a deployment really use?

The names in `__all__` are the public interface. Everything else is internal and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lcbench.errors import LcbenchError
from lcbench.version import __version__

if TYPE_CHECKING:
    from lcbench.api import Run, load, sweep
    from lcbench.stats import effective_context

__all__ = ["LcbenchError", "Run", "__version__", "effective_context", "load", "sweep"]

# Imported on first use, so that `lcbench --help` doesn't wait for NumPy.
_HOMES = {"Run": "api", "load": "api", "sweep": "api", "effective_context": "stats"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lcbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lcbench.{_HOMES[name]}"), name)
