"""Turns a model's raw reply into answers: read leniently, compare exactly.

Grading is `reading.value == canonical(truth, kind)`. Crediting an answer that the model did not
commit to is the worst error, so every rule here gives `none` when in doubt.
"""

from lcbench.reading.cleanup import spoken_part
from lcbench.reading.count import read_count
from lcbench.reading.keyed import read_keyed
from lcbench.reading.kinds import AnswerKind, Reading
from lcbench.reading.values import canonical

__all__ = ["AnswerKind", "Reading", "canonical", "read_count", "read_keyed", "spoken_part"]
