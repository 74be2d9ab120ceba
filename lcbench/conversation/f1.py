"""F1 over words, by the rules of LoCoMo's paper."""

import re
import string
from collections import Counter
from collections.abc import Callable
from functools import cache
from statistics import fmean

_UNCOUNTED = re.compile(r"\b(?:a|an|the|and)\b")
_PUNCTUATION = str.maketrans("", "", string.punctuation)


def f1_of(reply: str, answer: str, *, is_list: bool) -> float:
    """In a list, each item of the answer scores against the item of the reply that is most like it."""
    given, wanted = ([_stems(item) for item in (text.split(",") if is_list else [text])] for text in (reply, answer))
    return fmean(max(2 * (one & other).total() / max(1, (one + other).total()) for other in given) for one in wanted)


def _stems(text: str) -> Counter[str]:
    return Counter(map(_stemmer(), _UNCOUNTED.sub(" ", text.lower().translate(_PUNCTUATION)).split()))


@cache
def _stemmer() -> Callable[[str], str]:
    from nltk.stem import PorterStemmer  # The paper's own, which is slow to import.

    return cache(PorterStemmer().stem)
