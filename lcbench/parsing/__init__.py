"""Turns a model's raw reply into answers: read leniently, compare exactly.

Grading is `is_truth(reading.value, truth, kind)`. Crediting an answer that the model did not
commit to is the worst error, so every rule here gives `none` when in doubt.
"""

from lcbench.parsing.cleanup import is_repetition, spoken_part
from lcbench.parsing.count import read_count
from lcbench.parsing.ids import read_ids
from lcbench.parsing.keyed import read_keyed
from lcbench.parsing.kinds import AnswerKind, Reading
from lcbench.parsing.truth import is_truth, kinds_to_try
from lcbench.parsing.values import canonical

__all__ = [
    "AnswerKind",
    "Reading",
    "canonical",
    "is_repetition",
    "is_truth",
    "kinds_to_try",
    "read_count",
    "read_ids",
    "read_keyed",
    "spoken_part",
]
