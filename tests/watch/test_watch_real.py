"""Real Ollama behind `watch`, called by the real `ollama` and `openai` clients."""

import pytest

from benchmarks.watch import WINDOW, accuracy, real_verdicts
from tests.real import real_ollama


@pytest.mark.real
def test_every_verdict_is_right():
    with real_ollama("0.24.0", {"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        results = real_verdicts(url)
    figures = accuracy(results)
    print(*figures, sep="\n")
    assert [(report, truth, size) for report, truth, size in results if report["delivery"] != truth] == []
    assert not [figure for figure in figures if figure.missed]
