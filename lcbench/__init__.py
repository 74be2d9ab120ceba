"""How much context does a deployment really use?

The names in `__all__` are the public interface. Everything else is internal and may change.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING, Any

from lcbench.common.errors import LcbenchError
from lcbench.version import __version__

if TYPE_CHECKING:
    from lcbench.api import Comparison, Run, choose, compare, limit, load, memory, report, sweep
    from lcbench.stats import effective_context

__all__ = [
    "Comparison",
    "LcbenchError",
    "Run",
    "__version__",
    "choose",
    "compare",
    "effective_context",
    "limit",
    "load",
    "memory",
    "report",
    "sweep",
]

# Imported on first use, so that `lcbench --help` doesn't wait for NumPy.
_HOMES = dict.fromkeys(("Comparison", "Run", "choose", "compare", "limit", "load", "memory", "sweep"), "api") | {
    "effective_context": "stats"
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lcbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lcbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """A notebook completes names from this list."""
    return sorted({*globals(), *__all__})


class _CallablePackage(ModuleType):
    # `inspect.signature` follows this, and so shows a notebook the function's options.
    @property
    def __wrapped__(self) -> Any:
        return importlib.import_module("lcbench.api").report

    def __call__(self, *runs: Any, **options: Any) -> Any:
        return self.__wrapped__(*runs, **options)


# `report` names both a function and a subpackage. Python binds the subpackage to that name on import, and a function
# in its place would break `lcbench.report.publish`. So the subpackage stays, and calling it calls the function.
importlib.import_module("lcbench.report").__class__ = _CallablePackage
