"""One pairing and one verdict, for `report` and `compare`, on answers that are made up here."""

import json
import math
import random
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from lcbench.analysis.change import change_of, mark_guides
from lcbench.analysis.comparison import comparisons, share_guides
from lcbench.analysis.decision import unlike
from lcbench.analysis.grading import grade
from lcbench.common.errors import InputError
from lcbench.ledger.discovery import mark
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import Reply, TokenChoice
from lcbench.parsing import AnswerKind
from lcbench.report.change import Compared
from lcbench.report.load import load_run
from lcbench.report.sections.differences import difference_blocks
from lcbench.tasks.base import Question

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
STORED = load_run(FIXTURES / "compare/baseline")
QUESTIONS = [Question(f"LF-{n}", "3", AnswerKind("number"), 0.125, choices=("3", "6")) for n in range(10, 20)]
UNANSWERED = {
    "filtered": {"reply": Reply("", finish="refused")},
    "out of tokens": {"reply": Reply("", finish="length")},
    "raised": {"reply": None, "status": "failed", "detail": "your code raised KeyError"},
    "timed out": {"reply": None, "status": "failed", "temporary": True, "detail": "(--timeout allows more)"},
    "too long": {"reply": None, "status": "too_long", "limit": "window"},
}


def guide(trial, right, cell=("lookup", "full", 20), belief=None, text="guide", **more):
    """A request with this many right answers. The server gives each truth the probability `belief`."""
    values = {question.key: 3 if place < right else 6 for place, question in enumerate(QUESTIONS)}
    tokens = []
    for key, value in values.items() if belief else ():
        top = {"3": math.log(belief), "6": math.log(1 - belief)}
        tokens += [TokenChoice(f'"{key}": ', 0, []), TokenChoice(str(value), top[str(value)], list(top.items()))]
        tokens.append(TokenChoice(", ", 0, []))
    cell, prompt = Cell(*cell, trial), StoredPrompt("?", f"{text} {trial}")
    record = Record(cell.request(1), cell, QUESTIONS, prompt, "answered", Evidence(Estimate(9, 9, 9, "guessed")))
    return grade(replace(record, **{"reply": Reply(json.dumps(values), logprobs=tokens), **more}))


def guides(scores, **more):
    return [guide(trial, right, **more) for trial, right in enumerate(scores, 1)]


def run(requests, **identity):
    manifest = replace(STORED.manifest, identity=STORED.manifest.identity | identity)
    return replace(STORED, graded=requests, manifest=manifest, records={})


def compared(baseline, candidate):
    return Compared(run(baseline), run(candidate), 0.05)


def when_settled(baseline, candidate):
    paired = mark_guides(baseline, candidate, [{}, {}])
    looks = (change_of(paired[:count], 0.05) for count in range(1, len(paired) + 1))
    return next(change for change in looks if change.is_settled)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("beliefs", [(None, None), (0.8, 0.6)])
def test_report_and_compare_give_one_interval(seed, beliefs):
    draw = random.Random(seed)
    sides = [guides([draw.randint(4, 10) for _ in range(9)], belief=belief) for belief in beliefs]
    (reported,), found = comparisons(list(map(run, sides))), compared(*sides).as_json()
    assert found["scoring"] == ("probability" if beliefs[0] else "right or wrong")
    assert found["overall"] == asdict(reported)["overall"]
    assert found["overall"][found["scoring"]].items() <= found.items()
    assert found["overall"]["right or wrong"].items() <= asdict(reported.differences[0]).items()


def test_both_say_the_same_of_several_tasks_and_of_missing_answers():
    other = guides([8] * 9, cell=("paraphrase", "full", 20), belief=0.8)
    old = guides([10] * 9, belief=0.9) + other
    new = [*guides([7] * 8, belief=0.7), guide(9, 0, **UNANSWERED["filtered"]), *other]
    runs, found = [run(old), run(new)], compared(old, new)
    words = next(found.notes()).removeprefix("Over 9 guides, ").partition(" Of 180")[0]
    assert "the accuracy changed by -18.9 points" in words
    assert "the probability of the right answer changed by -13.9 points" in words
    assert words in list(difference_blocks(runs, comparisons(runs)))[-1].text


@pytest.mark.parametrize(
    ("lost", "is_worse"), [((5, 5, 5), True), ((10, 4, 1), True), ((2, 2, 2, 2, 2, 2, 3), True), ((8, 7), False)]
)
def test_ninety_nine_against_eighty_two(lost, is_worse):
    old, new = guides([10] * 8 + [9]), guides([10 - count for count in lost] + [10] * (8 - len(lost)) + [9])
    change = compared(old, new).change
    assert (change.became_wrong, change.became_right, round(change.candidate.accuracy, 2)) == (15, 0, 0.82)
    assert change.verdict == ("worse" if is_worse else "undecided")
    assert comparisons([run(old), run(new)])[0].differences[0].finding == ("worse" if is_worse else "unclear")


@pytest.mark.parametrize("belief", [None, 0.5, 0.99])
def test_an_equal_candidate_passes_no_sooner_for_probabilities(belief):
    change = when_settled(*[guides([9] * 60, belief=belief)] * 2)
    assert (change.verdict, change.guides) == ("no worse", 35)


@pytest.mark.parametrize("first", [0, 9])
@pytest.mark.parametrize(("right", "belief"), [(10, 0.95), (5, 0.5)])
def test_garbled_guides_do_not_pass_though_their_probabilities_look_as_ever(first, right, belief):
    old = guides([right] * 100, belief=belief)
    new = guides([1 if trial % 10 == first else right for trial in range(100)], belief=belief)
    paired = mark_guides(old, new, [{}, {}])
    assert change_of(paired, 0.05).overall["probability"].difference == 0
    assert all(change_of(paired[:count], 0.05).verdict != "no worse" for count in range(9, 101, 10))


def test_tasks_about_one_guide_are_one_guide():
    tasks = [one for task in ("lookup", "paraphrase", "update") for one in guides([10] * 15, cell=(task, "full", 20))]
    found = compared(tasks, tasks)
    assert (found.change.verdict, found.change.guides) == ("undecided", 15)
    assert "at least 35" in found.sentence


@pytest.mark.parametrize("candidate", [[3, 4] * 100, [10] * 200])
def test_a_baseline_with_little_to_lose_passes_nothing(candidate):
    found = compared(guides([3, 4] * 100), guides(candidate))
    assert found.sentence.startswith("Undecided: SIMULATED sim/perfect (baseline) got 35% right at 20 cards")
    assert "Give smaller --cards" in found.sentence
    assert when_settled(found.baseline.graded, found.candidate.graded).guides == 15


def test_a_weak_baseline_still_shows_harm_and_a_fair_one_passes():
    assert compared(guides([3, 4] * 20), guides([1] * 40)).change.verdict == "worse"
    assert when_settled(*[guides([4, 5, 6] * 30)] * 2).verdict == "no worse"


def test_a_baseline_that_is_lucky_for_now_is_asked_on():
    change = compared(guides([2, 6] * 20), guides([10] * 40)).change
    assert (change.verdict, change.is_settled) == ("undecided", False)


@pytest.mark.parametrize("how", UNANSWERED)
@pytest.mark.parametrize("belief", [None, 0.9])
def test_no_answer_counts_against_the_candidate(how, belief):
    new = [guide(trial, 10, belief=belief, **UNANSWERED[how] if trial % 5 < 2 else {}) for trial in range(1, 51)]
    change = compared(guides([10] * 50, belief=belief), new).change
    assert (change.verdict, change.candidate.accuracy) == ("worse", 0.6)


def test_an_outage_and_a_baseline_that_failed_are_undecided():
    whole, raised = guides([10] * 50), UNANSWERED["raised"]
    for sides in (
        (whole, [*whole[:-1], guide(50, 0, **raised, temporary=True)]),
        ([*whole[:-1], guide(50, 0, **raised)], whole),
    ):
        change = compared(*sides).change
        assert (change.verdict, change.cause, change.is_settled) == ("undecided", "outage", True)


def unfinished(requests):
    shutil.copytree(STORED.folder.path, "stopped")
    mark(Path("stopped"), finished=False)
    return replace(load_run(Path("stopped")), graded=requests)


@pytest.mark.parametrize("order", [1, -1])
def test_an_unfinished_run_never_passes(order):
    whole = guides([10] * 50)
    assert compared(whole, whole).change.verdict == "no worse"
    found = Compared(*[run(whole), unfinished(whole)][::order], 0.05)
    assert (found.change.verdict, found.as_json()["verdict"]) == ("undecided", "undecided")
    assert "stopped did not get to its end" in found.sentence


def test_a_function_that_keeps_raising_is_worse_though_its_run_never_finishes():
    new = [guide(trial, 10, **UNANSWERED["raised"] if trial % 3 else {}) for trial in range(1, 21)]
    assert Compared(run(guides([10] * 20)), unfinished(new), 0.05).sentence.startswith("Worse")


@pytest.mark.parametrize("strategy", ["full", "retrieve"])
def test_runs_pair_though_the_recipes_fingerprint_changed(strategy):
    cell = ("lookup", strategy, 20)
    selection = "other cards" if strategy == "retrieve" else "guide"
    runs = [run(guides([10] * 3, cell=cell)), run(guides([9] * 3, cell=cell, text=selection), guide="larkfield (new)")]
    (found,) = comparisons(runs)
    assert (found.reason, found.differences[0].pairs, unlike(runs)) == (None, 30, None)
    assert ("guide" in found.changed) == (strategy == "retrieve")


def test_another_text_is_another_guide_whatever_the_settings_say():
    runs = [run(guides([10] * 3)), run([*guides([10] * 2), guide(3, 10, text="edited")])]
    (found,) = comparisons(runs)
    assert ("guides differ" in found.reason, found.differences, found.overall) == (True, [], {})
    assert unlike(runs) == "the runs were asked about different guides"
    with pytest.raises(InputError, match="guides differ"):
        Compared(*runs, 0.05).check_comparable()


def test_retrieval_from_a_catalog_with_other_values_is_another_guide():
    old = guides([10] * 3, cell=("lookup", "retrieve", 20))
    edited = [grade(replace(r.record, questions=[replace(QUESTIONS[0], truth="6"), *QUESTIONS[1:]])) for r in old]
    assert not share_guides([run(old), run(edited)])


def test_runs_with_no_size_in_common_go_by_their_settings():
    small, large = guides([10]), guides([10], cell=("lookup", "full", 99))
    assert share_guides([run(small), run(large)])
    assert not share_guides([run(small), run(large), run(large[:0], guide="other.csv (1234)")])


def test_conversations_pair_by_their_histories():
    old = load_run(FIXTURES.parent / "memory")
    renamed = replace(old, manifest=replace(old.manifest, identity=old.manifest.identity | {"scenarios": "new"}))
    (found,) = comparisons([old, renamed])
    scenarios = {request.record.questions[0].key for request in old.graded}
    assert (found.reason, found.changed, found.differences[0].guides) == (None, [], len(scenarios))
    edited = [replace(r, record=replace(r.record, prompt=replace(r.record.prompt, history="x"))) for r in old.graded]
    assert "their scenarios differ" in comparisons([old, replace(renamed, graded=edited)])[0].reason
    unseen = [request for request in old.graded if request.record.cell.strategy != "full"]
    assert "their scenarios differ" in comparisons([old, replace(renamed, graded=unseen)])[0].reason


def test_a_loss_that_is_surely_within_the_margin_is_not_worse():
    change = compared(guides([10] * 120), guides([10, 10, 9] * 40)).change
    assert -0.05 < change.overall["right or wrong"].low < change.overall["right or wrong"].high < 0
    assert change.verdict == "undecided"


def along_a_curve(scores):
    """Guides that grow through the sizes, with the scores that `scores` gives for each size and trial."""
    asked = [
        guide(t, scores(cards, t), ("lookup", "full", cards)) for t in range(1, 101) for cards in (10, 25, 50, 100)
    ]
    return [replace(r, record=replace(r.record, cell=replace(r.record.cell, grows=True))) for r in asked]


@pytest.mark.parametrize("harmed", [10, 50, 100])
def test_harm_at_any_size_rules_out_a_pass(harmed):
    old = along_a_curve(lambda cards, trial: 10)
    assert (when_settled(old, old).verdict, when_settled(old, old).guides) == ("no worse", 35)
    change = when_settled(old, along_a_curve(lambda cards, trial: 10 - (cards == harmed)))
    assert (change.verdict, change.harm_from) == ("worse", harmed)
