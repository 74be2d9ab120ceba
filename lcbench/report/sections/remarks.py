"""What else a reader should know about a run: lost text, memory, and the kinds of mistake."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product

from lcbench.analysis.cache import has_cache
from lcbench.analysis.curves import Curve
from lcbench.analysis.delivery import (
    DAMAGED,
    has_cut_prompt,
    loss_of,
    lost_tool_results,
    tokens_sent,
    was_cut_though_it_fitted,
    window_ended_reply,
)
from lcbench.analysis.depth import lost_block
from lcbench.analysis.grading import REPETITION, SCORED, Graded
from lcbench.analysis.run import GradedRun
from lcbench.analysis.sizes import ATTEMPTED
from lcbench.analysis.wording import in_words, pilot_scores, ways_used
from lcbench.common.terminal import dollars
from lcbench.models.sellers import is_another_model
from lcbench.models.windows import window_for
from lcbench.report.document import number
from lcbench.report.sections.advice import harder_test
from lcbench.report.sections.misses import DISTRACTORS
from lcbench.sources.question_guides import reasons
from lcbench.tasks.strategies import can_serve

KEYS_NAMED = 10
WORDING_GAP = 0.25  # the control's few answers leave smaller gaps to chance
# From this share of a size's answerable questions, abstaining is more than the odd honest doubt.
MASS_ABSTENTION, FEWEST_ABSTENTIONS = 0.25, 3


def remarks(run: GradedRun) -> list[str]:
    kinds = (_mass_abstention, _cold_answers, _retrieval, _mistakes, _sets, _depths)
    patterns = (line for curve in run.assessed for kind in kinds for line in kind(run, curve))
    of_answers = [*_own_questions(run), *_wording(run), *patterns, *_unserved(run)]
    return [
        *_cuts(run),
        *_shifts(run),
        *_ended_by_the_window(run),
        *_fix(run),
        *_reply_faults(run),
        *_unverified(run),
        *_gpu(run),
        *_no_cache(run),
        *of_answers,
        *_versions(run),
        *_other_target(run),
        *harder_test(run),
        *_cost(run),
    ]


def _size(run: GradedRun, size: int) -> str:
    return f"{size:,} {run.unit}"


def _with(run: GradedRun, *deliveries: str) -> list[Graded]:
    return [request for request in run.graded if request.delivery in deliveries]


def _cuts(run: GradedRun) -> Iterator[str]:
    if partly := sum(request.record.limit == "embedder" for request in run.graded):
        yield f"{partly:,} request(s) count as cut, because the embedder read only the start of a text that they need."
    cut = [request for request in run.graded if has_cut_prompt(request.record)]
    for cards in sorted({request.record.cell.size for request in cut}):
        requests = [request for request in cut if request.record.cell.size == cards]
        loss = loss_of(requests[0].record, cuts_from_start=run.manifest.deployment.cuts_from_start)
        kept = f"kept {loss.kept:,} ({loss.kept / loss.sent:.0%})" if loss.kept else "kept only a part"
        line = f"At {_size(run, cards)} the server silently cut the prompt: of about {loss.sent:,} tokens it {kept}."
        placed = [answer for request in requests for answer in request.answers if answer.lost is not None]
        if placed:
            lost = [answer.question.key for answer in placed if answer.lost]
            line += f" It drops the start, which held the cards of {len(lost)} of {len(placed)} questions"
            more = ", ... (`lcbench show` marks them all)" if len(lost) > KEYS_NAMED else ""
            line += f": {', '.join(lost[:KEYS_NAMED])}{more}." if lost else "."
        yield line


def _shifts(run: GradedRun) -> Iterator[str]:
    if shifted := _with(run, "shifted"):
        cards = min(request.record.cell.size for request in shifted)
        yield (
            f"In {len(shifted):,} request(s), from {_size(run, cards)}, the prompt fitted but the reply didn't, "
            "and the server dropped text while it wrote."
        )


def _ended_by_the_window(run: GradedRun) -> Iterator[str]:
    if ended := [request.record for request in run.graded if window_ended_reply(request.record)]:
        size = _size(run, min(record.cell.size for record in ended))
        yield (
            f"In {len(ended):,} request(s), from {size}, the window was full before the reply ended. Raise the window."
        )


def _fix(run: GradedRun) -> Iterator[str]:
    info = run.manifest.deployment
    records = [r.record for r in run.graded if r.delivery in (*DAMAGED, "too_long") or window_ended_reply(r.record)]
    records = [record for record in records if record.limit != "embedder"]
    # A window that would have held the prompt can't be mended by asking for it again.
    shrunk = list(filter(was_cut_though_it_fitted, records))
    if any(map(lost_tool_results, shrunk)):
        yield (
            "The prompt fitted the window, so the model's chat template may be leaving out tool results. Use "
            "--guide-in user."
        )
    elif shrunk:
        kept = loss_of(shrunk[0], cuts_from_start=False).kept
        yield (
            f"The window is smaller than was asked for: the server claims {shrunk[0].evidence.window:,} "
            "tokens, and kept "
            f"{number(kept)}. Parallel slots may be sharing it, so start the server with one (OLLAMA_NUM_PARALLEL=1)."
        )
    needed = [tokens_sent(record) + record.max_output for record in records if record not in shrunk]
    fitting = [tokens for tokens in needed if tokens <= (info.advertised_tokens or tokens)]
    if fitting and info.billing != "metered":
        window = max(*fitting, *((record.evidence.window or 0) + 1 for record in records))
        yield f"To make room, {info.fix_for(window_for(window, info.advertised_tokens))}."
    if len(fitting) < len(needed):
        yield f"No setting makes room past the model's own window of {info.advertised_tokens:,} tokens."
    if routes := sorted({record.reply.served_by for record in records if record.reply and record.reply.served_by}):
        yield (
            f"Those requests were served by {' and '.join(routes)}. Exclude that provider from the route, or pin "
            "another."
        )


def _reply_faults(run: GradedRun) -> Iterator[str]:
    if loops := [r.record.cell.size for r in run.graded if any(answer.reason == REPETITION for answer in r.answers)]:
        yield (
            f"In {len(loops):,} request(s), from {_size(run, min(loops))}, the reply collapsed into repetition. "
            "Its missing answers are scored as unreadable."
        )
    if fault := next((request.record.schema_fault for request in run.graded if request.record.schema_fault), None):
        yield f"It was asked without a schema, because {fault}."


def _other_target(run: GradedRun) -> Iterator[str]:
    own = run.manifest.spec.goal
    if own != run.target and run.has_target:
        yield f"These verdicts are at a target of {run.target}, and the run was made with {own}."


def _unverified(run: GradedRun) -> Iterator[str]:
    if run.manifest.deployment.is_function:
        yield (
            "Delivery is not observed, since your code makes its own prompts. The tokens are an estimate of the "
            "whole guide."
        )
    elif unverified := _with(run, "unverified"):
        why = "the server's token counts can't show whether they arrived whole"
        if any(request.record.evidence.unconfirmed for request in unverified):
            why = "a gateway may count a prompt before the server behind it cuts it. Measure that server directly"
        yield f"{len(unverified):,} request(s) are unverified: {why}."


def _gpu(run: GradedRun) -> Iterator[str]:
    points = [point for curve in run.curves for point in curve.points]
    shares = sorted((point.cards, point.gpu_share) for point in points if point.gpu_share is not None)
    first = run.manifest.deployment.loaded.gpu_share or 0
    for cards, share in shares:
        if share < first - 0.01:
            yield f"At {_size(run, cards)} the GPU's share of the model falls from {first:.0%} to {share:.0%}."
            return


def _no_cache(run: GradedRun) -> Iterator[str]:
    manifest = run.manifest
    if run.assessed and not manifest.deployment.is_function and _has_cache(run) is False:
        line = "A further question about a guide was not cheap, so the server seems to read it anew each time."
        if manifest.settled:
            together = f", with up to {manifest.lookups} questions in a request" if manifest.lookups else ""
            line += f" The search used fewer sizes and more guides{together}."
        is_apart = manifest.prompt_format and manifest.prompt_format.ask == "separately"
        yield f"{line} --ask together takes far fewer readings." if is_apart else line


def _cold_answers(run: GradedRun, curve: Curve) -> Iterator[str]:
    found = curve.assessment
    is_cached = any(request.record.reused for request in run.behind(curve)) and curve.strategy == "full"
    checked = next((one for one in run.assessed if one.assessment.fails_at and one.strategy == "full"), None)
    if is_cached and curve is checked and (cards := found.to_check_cold) and _has_cache(run) is not False:
        cold = found.sizes[cards].part(cold=True)
        seen = f"it got {cold.correct:,} of {cold.scored:,} right" if cold.scored else "nothing was asked"
        yield (
            f"At {cards:,} cards, where {curve.subject} falls short, {seen} on a guide that the server read anew. "
            "So a fault of its cache is not ruled out."
        )


def _has_cache(run: GradedRun) -> bool | None:
    return has_cache(run.records.values(), run.manifest)


def _versions(run: GradedRun) -> Iterator[str]:
    asked, versions = run.manifest.deployment.model, run.model_versions
    if len(versions) > 1 or any(is_another_model(asked, version) for version in versions):
        yield f"{asked} was asked for, and the answers came from {' and '.join(versions)}."
    if len(run.providers) > 1:
        yield (
            f"The answers came through {' and '.join(run.providers)}, which can differ. Pin one provider to measure it."
        )


def _cost(run: GradedRun) -> Iterator[str]:
    spending = run.spending
    if spending.usd is None and run.manifest.deployment.is_function:
        yield "Cost: not observed."
    elif spending.usd is None:
        yield "Cost: unknown. " + ("The server sent no counts." if spending.unsettled_usd else "Give a --prices file.")
    elif spending.is_reported:
        yield f"Cost: {dollars(spending.usd)}, as the server reported it."
    elif price := next(iter(run.manifest.prices.values()), None):
        parts = ", ".join(f"{kind.replace('_', ' ')} {dollars(usd)}" for kind, usd in spending.parts.items() if usd)
        total = (
            f"{dollars(spending.usd)} ({parts})"
            if parts and math.isclose(sum(spending.parts.values()), spending.usd, rel_tol=0.01)
            else dollars(spending.usd)
        )
        yield f"Cost: {total}, at prices from {price.source} as of {price.date}."
    if spending.unsettled_usd:
        yield f"Calls whose bill never came back may have cost up to {dollars(spending.unsettled_usd)} on top."


def _own_questions(run: GradedRun) -> Iterator[str]:
    if count := run.manifest.own_questions:
        asked = len({answer.question.key for request in run.graded for answer in request.answers})
        yield f"{asked:,} of your {count:,} usable questions were asked. The verdict is about those alone."
        yield from reasons(run.manifest.left_out)


def _unserved(run: GradedRun) -> Iterator[str]:
    spec = run.manifest.spec
    for task, strategy in product(spec.tasks or (), spec.strategy or ()):
        if not can_serve(strategy, task):
            yield f"{task} needs the whole guide, so it can't be served by retrieval, and was not run with {strategy}."


def _retrieval(run: GradedRun, curve: Curve) -> Iterator[str]:
    answers = [a for request in run.behind(curve) for a in request.answers if a.question.retrieved is not None]
    found = [answer for answer in answers if answer.question.retrieved]
    if answers:
        right = sum(answer.outcome == "correct" for answer in found)
        then = f", and the model then answered {right:,} of those right" if found else ""
        yield f"On {curve.task}, retrieval sent the right cards for {len(found):,} of {len(answers):,} questions{then}."
    if misses := [answer.question.retrieved for answer in answers if answer.outcome in set(SCORED) - {"correct"}]:
        yield f"Of its misses, {misses.count(False):,} were not retrieved and {misses.count(True):,} were misread."


def _mistakes(run: GradedRun, curve: Curve) -> Iterator[str]:
    wrong = [answer for request in run.behind(curve) for answer in request.answers if answer.outcome == "wrong"]
    if not wrong:
        return
    misses = sum(point.scored - point.correct for point in curve.points)
    kind = "wrong values" if curve.confident_wrong_share is None else "confident wrong answers"
    line = f"{len(wrong):,} of {misses:,} misses on {curve.subject} ({len(wrong) / misses:.0%}) were {kind}"
    confusions = Counter(name for answer in wrong for name in (answer.confused_with or "").split("+"))
    kinds = [f"{confusions[name]:,} gave {words}" for name, words in DISTRACTORS.items() if confusions[name]]
    if kinds:
        yield f"{line}: {' and '.join(kinds)} (some would by chance)."
    elif curve.confident_wrong_share is not None:
        yield f"{line}."


def _sets(run: GradedRun, curve: Curve) -> Iterator[str]:
    answers = [
        answer for request in run.behind(curve) for answer in request.answers if answer.question.kind.type == "ids"
    ]
    if wrong := [answer for answer in answers if answer.outcome == "wrong"]:
        missed, added = sum(bool(answer.missed) for answer in wrong), sum(bool(answer.added) for answer in wrong)
        yield f"Of {len(wrong):,} wrong sets on {curve.subject}, {missed:,} left a product out and {added:,} added one."


def _depths(run: GradedRun, curve: Curve) -> Iterator[str]:
    if curve.strategy != "full":
        return
    if dip := curve.middle_dip:
        yield (
            f"On {curve.subject}, the middle third of the guide scores {dip.middle:.0%}, against {dip.start:.0%} "
            f"at the start and {dip.end:.0%} at the end. That is more than noise."
        )
    if block := lost_block([request for request in run.behind(curve) if request.delivery == "unverified"]):
        yield (
            f"At {block.cards:,} cards, {curve.subject} fails from {block.start:.0%} to {block.end:.0%} of the guide "
            "and works elsewhere. The server or the pipeline may have cut that part, though weak models show "
            "the same pattern."
        )


def _wording(run: GradedRun) -> Iterator[str]:
    scores = pilot_scores(run)
    kept = next((score for score in scores[1:] if score.kept), None)
    if kept and kept.correct / kept.asked - (first := scores[0]).correct / first.asked >= WORDING_GAP:
        yield (
            f"Wording mattered: on short guides it scored {kept.correct / kept.asked:.0%} with {in_words(kept)}, and "
            f"{first.correct / first.asked:.0%} with {in_words(first)}. The curve uses the better way."
        )
    if len(ways_used(run)) > 1:
        yield (
            "The strategies were asked differently: the whole guide with all questions together, and retrieval "
            "with one at a time."
        )


def _mass_abstention(run: GradedRun, curve: Curve) -> Iterator[str]:
    by_size: dict[int, list[bool]] = {}
    for request in run.behind(curve):
        by_size.setdefault(request.record.cell.size, []).extend(
            answer.outcome == "abstained"
            for answer in request.answers
            if answer.question.truth is not None
            and answer.question.retrieved is not False
            and answer.outcome in ATTEMPTED
        )
    for cards, marks in sorted(by_size.items()):
        if sum(marks) >= max(FEWEST_ABSTENTIONS, MASS_ABSTENTION * len(marks)):
            invited = run.manifest.prompt_format and run.manifest.prompt_format.reply == "json-or-null"
            advice = (
                "This run's wording offers null, which some models take too readily. --reply auto --fresh doesn't."
                if invited
                else "`lcbench show --wrong` has the replies."
            )
            yield (
                f"At {cards:,} cards it abstained on {sum(marks):,} of {len(marks):,} {curve.subject} questions "
                f"whose answer is in the guide. {advice}"
            )
            return
