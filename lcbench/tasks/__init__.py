"""One file per kind of question."""

from lcbench.tasks.base import Task
from lcbench.tasks.count import Count
from lcbench.tasks.lookup import Lookup

TASKS: dict[str, Task] = {
    "lookup": Lookup(),
    "count": Count(),
}
