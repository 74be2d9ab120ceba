"""For a model that never failed: the next harder test, and what it would cost."""

from collections.abc import Iterator

from lcbench.analysis.findings import Findings
from lcbench.analysis.spending import dollars
from lcbench.models.base import Usage
from lcbench.report.sections.reproduce import command_line
from lcbench.settings import DEFAULT_CARDS, QuestionSettings

# The tokens that a card's two sentences about other products add, against the card's own, and those of a notice.
REFERRERS_GROWTH, NOTICE_TOKENS = 1.5, 20
NEARLY_FLAWLESS = 0.9  # a model can meet a low target and still be in no need of a harder test
MOST_NOTICES, MOST_LINKS = 100, 20


def harder_test(run: Findings) -> Iterator[str]:
    curves = [curve for curve in run.curves if curve.strategy == "full"]
    judged = [curve for curve in curves if curve.effective]
    if not judged or any(
        c.series == "damaged"
        or (c.effective and (c.effective.limited_by, c.effective.next_cards) != ("untested", None))
        for c in curves
    ):
        return
    if any((point.accuracy or 0) < NEARLY_FLAWLESS for curve in judged for point in curve.points):
        return
    settings, tasks = run.manifest.settings, {curve.task for curve in judged}
    point = max((point for curve in judged for point in curve.points), key=lambda point: point.tokens)
    lookups, notices = (settings.get(name) or getattr(QuestionSettings, name) for name in ("lookups", "notices"))
    change: dict[str, object]
    cards, links = point.cards, settings.get("links") or QuestionSettings.links
    if settings.get("guide"):  # a catalog has no notices or links of its own
        change = {"tasks": ("chain",), "hops": min(20, (settings.get("hops") or 2) * (2 if "chain" in tasks else 1))}
    elif tasks & {"ordinal", "referrers"}:
        notices, links = min(MOST_NOTICES, 2 * notices), min(MOST_LINKS, 2 * links, max(2, (cards - 4) // 2))
        change = {
            "tasks": ("ordinal",) if settings.get("documents") else ("ordinal", "referrers"),
            "notices": notices,
            "links": links,
        }
    else:
        change = {"tasks": ("ordinal",) if settings.get("documents") else ("ordinal", "referrers")}
        if str(settings.get("recipe")).endswith(".toml"):  # the user's own recipe may have no wording for them
            change["recipe"] = None
    dropped = (
        "tokens",
        "strategy",
        "embedder",
        "top_k",
        "question",
        "max_cost",
        "max_cards",
        "precision",
        "margin",
        "require_cards",
        "require_tokens",
    )
    harder = dict.fromkeys(dropped) | {"command": "sweep", "cards": (cards,), "hops": None} | change
    command = command_line(run, **harder)
    longer = " Longer guides are harder too." if cards < DEFAULT_CARDS[-1] else ""
    is_flawless = all(one.accuracy == 1 for curve in judged for one in curve.points)
    yield (
        f"It {'never failed' if is_flawless else 'seldom missed'}, up to {cards:,} cards ({point.tokens:,} "
        "tokens), so this test can't show its limit. "
        f"The next harder one {_price(run, settings | harder, point.tokens, lookups, lookups * notices)}: "
        f"`{command}`.{longer}"
    )


def _price(run: Findings, settings: dict[str, object], tokens: int, lookups: int, notices: int) -> str:
    if run.price is None:
        return "is free" if run.manifest.deployment.billing == "free" else "has an unknown price"
    written = max((request.record.reply.usage.output or 0 for request in run.graded if request.record.reply), default=0)
    requests = 1 if run.manifest.asking and run.manifest.asking.ask == "together" else lookups
    guide = requests * run.price.cost(Usage(tokens + NOTICE_TOKENS * notices, written))
    if "referrers" in str(settings["tasks"]):
        guide += lookups * run.price.cost(Usage(round(REFERRERS_GROWTH * tokens), written))
    trials = settings.get("trials")
    return (
        f"costs about {dollars(guide * (trials if isinstance(trials, int) else 3))} before caching (--dry-run "
        "quotes it)"
    )
