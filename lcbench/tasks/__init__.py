"""One file per kind of question."""

from lcbench.tasks.absent import Absent
from lcbench.tasks.base import Task
from lcbench.tasks.chain import Chain
from lcbench.tasks.count import Count
from lcbench.tasks.lookup import Lookup
from lcbench.tasks.ordinal import Ordinal
from lcbench.tasks.paraphrase import Paraphrase
from lcbench.tasks.questions import OwnQuestions
from lcbench.tasks.referrers import Referrers
from lcbench.tasks.tool_call import CallTool
from lcbench.tasks.update import Update

TASKS: dict[str, Task] = {
    "lookup": Lookup(),
    "count": Count(),
    "absent": Absent(),
    "update": Update(),
    "chain": Chain(),
    "paraphrase": Paraphrase(),
    "ordinal": Ordinal(),
    "referrers": Referrers(),
    "tool-call": CallTool(),
    "questions": OwnQuestions(),
}
