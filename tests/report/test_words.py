"""What is said of an assessment, from graded requests alone."""

import re
from dataclasses import replace
from typing import get_args

import pytest

from lcbench.analysis.assessment import Cause
from lcbench.report.sections.brief import brief_of, focus_of
from lcbench.report.sections.contents import document_of, verdict_blocks
from lcbench.report.sections.verdict import CAUSES, verdict
from lcbench.report.summary import summary_of
from lcbench.spec import Target
from tests.graded import curve, guides, run_of

PERFECT = [10] * 8
RELATIVE = Target(0.85, relative=True)


def said(run):
    return " ".join(verdict(run, run.curves[0]))


def everything(run):
    brief = brief_of([run], [], focus_of([run], None), None)
    return repr([document_of([run], [], brief), summary_of([run])])


def with_catalog(requests, rows, **deployment):
    run = run_of(requests, all_cards=rows)
    spec, info = replace(run.manifest.spec, guide="shop.csv"), replace(run.manifest.deployment, **deployment)
    return replace(run, manifest=replace(run.manifest, spec=spec, deployment=info))


def test_every_cause_has_its_words():
    assert set(CAUSES) == set(get_args(Cause))


@pytest.mark.parametrize(
    ("requests", "target", "words"),
    [
        (
            curve({10: [10, 9, 9], 50: [9, 9, 9]}),
            None,
            "The estimate is 2,000 tokens (50 cards), where it got 27 of 30",
        ),
        (curve({10: [9, 8, 8]}), None, "no more than noise"),
        (curve({10: [1, 2, 1]}), None, "length is not the cause"),
        (curve({10: [8, 9, 9], 50: [10] * 2}), None, "at a smaller size, but not at the largest"),
        (curve({20: [5, 6, 4], 40: [10] * 30}), None, "At 20 cards it got only 15 of 30 right."),
        (
            guides(50, *[6] * 20, miss="refused"),
            None,
            "80 of 200 questions got no answer, and those count as misses (ref",
        ),
        (guides(50, 0, 0, miss="raised"), None, "(your code raised KeyError)"),
        (guides(50, *[7] * 40, miss="outage"), None, "the run is unfinished"),
        (guides(50, 0, 0, miss="outage"), None, "Not enough data: HTTP 503."),
        (guides(50, 0, 0, miss="unreadable"), None, "no limit of the context"),
        (guides(50, 0, miss="too long"), None, "no longer fit the window"),
        (guides(50, 2, 2, of=2), None, "Use --trials 5."),
        (guides(50, *[10, 10, 9, 10, 9] * 6, floor=0.96), None, "can't be told from the 96% that guessing gets"),
        (guides(50, *[1, 2] * 20), Target(0.1), "guessing"),
        (guides(50, *[7] * 40), RELATIVE, "50 cards is the reference of the relative target"),
        (curve({10: PERFECT, 50: [7] * 8}), RELATIVE, "85% right, which is 85% of its short-guide score"),
        (curve({10: [8] * 3, 50: [8] * 3}), RELATIVE, "The estimate is"),
        (curve({800: PERFECT, 1600: PERFECT}), RELATIVE, "Add 10 to --cards"),
    ],
)
def test_what_is_not_confirmed_gets_no_word_of_a_pass(requests, target, words):
    run = replace(with_catalog(requests, 30 if "window" in words else 5), target=target or Target())
    assert words in said(run)
    assert not re.findall(r"(?i)reliable|safe|meets|keeps|keep prompts|met the", everything(run))


def test_a_verdict_names_the_confirmed_limit_and_calls_the_rest_an_estimate():
    run = run_of(curve({10: PERFECT, 100: [10, 9, 10], 630: [9], 1000: [3, 4]}))
    assert said(run).startswith(
        "Reliable up to 400 tokens (10 cards), confirmed with 95% confidence. It got 100% right; the target is 90%."
    )
    assert "The estimate is 25,200 tokens (630 cards)" in said(run)
    bullets, command = verdict_blocks(run, "run")
    assert bullets.items[-2:] == ["Keep prompts within 400 tokens.", "Confirm 100 cards:"]
    assert "--cards 100 " in command.text
    summary = summary_of([run])
    assert [summary["curves"][0]["effective"][name] for name in ("cards", "confirmed", "confirmed_cards")] == [
        630,
        False,
        10,
    ]
    assert summary["runs"][0]["finding"] == (
        "lookup reliable to 400 tokens (10 cards), estimated 630 cards, at 1,000 cards accuracy falls"
    )


def test_a_relative_target_is_never_called_reliable():
    run = run_of(curve({10: [8] * 50, 50: [8] * 50}), RELATIVE)
    assert "it keeps 85% of its short-guide score" in said(run)
    assert "It got 80% right; the target is 68%." in said(run)
    assert "reliable" not in everything(run).lower()


@pytest.mark.parametrize(
    ("requests", "deployment", "words"),
    [
        (guides(60, *PERFECT), {}, "It is safe to send all of shop.csv (60 rows)."),
        (guides(60, 10, 10, 10), {}, "Sending all of shop.csv (60 rows) is not confirmed."),
        (guides(10, *PERFECT), {}, "has not been measured."),
        (guides(50, 1, 2, 1), {}, "It is not safe to send"),
        ([*guides(10, 9, 8, 9), *guides(60, 0, miss="not sent")], {}, "It is not safe to send"),
        (guides(10, *PERFECT), {"advertised_tokens": 1024}, "It is not safe to send"),
        (
            guides(60, *PERFECT, strategy="retrieve"),
            {},
            "Retrieval was tested with all of shop.csv (60 rows) to choose",
        ),
        (guides(60, *PERFECT), {"is_function": True}, "Your function was tested with all of shop.csv"),
        (guides(10, *PERFECT), {"is_function": True}, "Your function was not tested with all of shop.csv"),
    ],
)
def test_the_whole_file(requests, deployment, words):
    run = with_catalog(requests, 60, **deployment)
    assert words in said(run)
    assert ("safe" in said(run)) == ("safe" in words)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (curve({10: PERFECT, 25: [1, 1, 1]}), "Every other option fails sooner"),
        (curve({10: PERFECT}), "not all were tested until they failed"),
        (curve({10: PERFECT, 400: [10]}), "not all were tested until they failed"),
        (curve({50: PERFECT}), "2 options hold for the same amount"),
    ],
)
def test_the_brief_ranks_by_the_confirmed_size(other, words):
    runs = [run_of(other), run_of(curve({50: PERFECT, 200: [1, 1]}))]
    brief = brief_of(runs, [], focus_of(runs, None), None)
    assert words in brief.sections[0].blocks[0].text
    assert brief.title.endswith(" 2,000 tokens")
