"""`lcbench doctor`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from lcbench.cli import flags
from lcbench.common.errors import CheckFailed, Incomplete

if TYPE_CHECKING:
    from lcbench.commands.cache import CacheCheck
    from lcbench.commands.doctor import Checkup

_DELIVERY = {
    "whole": "arrives whole, by the server's own count",
    "cut": "LOSES TEXT",
    "shifted": "LOSES TEXT",
    "too_long": "doesn't fit",
}


@flags.command("doctor gemma3:4b", "doctor gemma3:4b --num-ctx 32768 --tokens 30000")
@click.argument("model")
@click.option(
    "--tokens",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="The prompt that must arrive whole. Default: a 200-card guide, if the model is advertised to hold it.",
)
@click.option(
    "--cache", is_flag=True, help="Also check that warm and concurrent requests answer from their own prompt."
)
@flags.as_json
def doctor(model: str, tokens: int | None, cache: bool, json: bool, **values: Any) -> None:
    """Check whether a deployment loses text.

    It calls the model as applications do: with default settings and through Ollama's /v1, or with
    the --num-ctx N that you give. Exit 1 means lost text, a window other than the one requested,
    or a cache that spoils answers.
    """
    from lcbench.cli.present import can_ask
    from lcbench.commands.doctor import examine
    from lcbench.common.redaction import without_credentials
    from lcbench.options import spec_of
    from lcbench.report.render.terminal import print_json, say

    def confirm() -> bool:
        return can_ask() and click.confirm(
            f"Send {without_credentials(model)} a paid prompt of about {tokens or 10_000:,} tokens"
            f"{', and 24 more for the cache' if cache else ''}?",
            err=True,
        )

    checkups, cached = examine(model, spec_of("doctor", **values), tokens, confirm, cache=cache)
    model = without_credentials(model)
    faults = [f"With {checkup.route}, {fault}." for checkup in checkups for fault in checkup.faults]
    if cached and (cached.leaks or cached.spoils_answers):
        faults.append(_cache_verdict(cached))
    unsure = any(checkup.delivery == "unverified" for checkup in checkups)
    if json:
        found = {"routes": list(map(asdict, checkups)), **({"cache": asdict(cached)} if cached else {})}
        print_json({"format": 1, "model": model, "ok": not (faults or unsure), **found})
    else:
        _print(model, checkups)
        if cached:
            say(_cache_verdict(cached))
    if faults:
        raise CheckFailed(" ".join(faults))
    if unsure:
        raise Incomplete(
            "The server's token counts can't show whether the prompt arrived. A sweep hints at cuts by depth."
        )


def _print(model: str, checkups: Sequence["Checkup"]) -> None:
    from lcbench.report.document import Table, number, percent
    from lcbench.report.render.terminal import print_table, say

    facts: dict[str, Callable[[Checkup], str]] = {
        "advertised window": lambda c: number(c.advertised_tokens),
        "requested window": lambda c: number(c.requested_window),
        "loaded window": lambda c: number(c.loaded_window),
        "overflow is": lambda c: c.overflow or "not seen",
        "kept on overflow": lambda c: (
            f"{c.overflow_kept:,} of {c.overflow_sent:,}" if c.overflow_kept else number(None)
        ),
        "memory, GB": lambda c: number(c.memory_bytes and c.memory_bytes / 1e9, 2),
        "on the GPU": lambda c: percent(c.gpu_share),
    }
    rows = [(name, *map(cell, checkups)) for name, cell in facts.items()]
    title = f"SIMULATED {model}" if checkups[0].simulated else model
    print_table(Table(title, ("", *(checkup.route for checkup in checkups)), rows, [""]))
    for checkup in checkups:
        if checkup.tokens:
            result = _DELIVERY.get(checkup.delivery or "", "can't be verified")
            say(f"With {checkup.route}, a prompt of {checkup.tokens:,} tokens {result}.")
        else:
            say(f"With {checkup.route}, no size was required (--tokens N sets one).")
        if checkup.fix:
            say(f"  {'Fix' if checkup.faults else 'For more room'}: {checkup.fix}")
        if checkup.requested_window and not checkup.simulated:
            say("  Applications that use Ollama's /v1 can't set num_ctx. Leave out --num-ctx to check them.")


def _cache_verdict(check: "CacheCheck") -> str:
    if check.leaks:
        first, phases = check.leaks[0], " and ".join(dict.fromkeys(leak.phase for leak in check.leaks))
        return (
            f"ANSWERS CAME FROM ANOTHER PROMPT: {len(check.leaks)} value(s) in {check.requests} replies, with "
            "requests sent "
            f"{phases}. Asked about {first.key}, it gave {first.value}, which only another request held. "
            "Turn off the server's prompt cache or its parallel slots, and check again."
        )
    if check.spoils_answers:
        return (
            f"THE CACHE SPOILS ANSWERS: {check.right_cold} prompts were answered rightly when the server read them "
            "anew, and none when they were sent again. Turn off the server's prompt cache, and check again."
        )
    hit = {
        True: "The cache was hit.",
        False: "The cache was never hit, so it was not tested.",
        None: "The server doesn't show whether its cache was hit.",
    }
    lost = f" {check.lost_text} of the prompts lost text." if check.lost_text else ""
    proof = (
        f"That proves little: a fault that strikes one request in {max(2, round(check.own_values / 3))}, or "
        "only longer prompts, could go unseen."
        if check.own_values >= 6
        else "That proves nothing, since a model that can't copy its own values would not copy another prompt's."
    )
    return (
        f"None of {check.requests} replies held a value from another prompt, and {check.own_values} held the "
        "right one. "
        f"{hit[check.cache_hit]}{lost} {proof}"
    )
