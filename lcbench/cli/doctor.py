"""`lcbench doctor`."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from lcbench.cli.options import example, options
from lcbench.errors import CheckFailed, Incomplete

if TYPE_CHECKING:
    from lcbench.truncation.doctor import Checkup

_DELIVERY = {
    "whole": "arrives whole, by the server's own count",
    "cut": "LOSES TEXT",
    "shifted": "LOSES TEXT",
    "too_long": "doesn't fit",
}


@click.command(epilog=example("doctor gemma3:4b", "doctor gemma3:4b --num-ctx 32768 --tokens 30000"))
@click.argument("model")
@click.option(
    "--tokens",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="The prompt that must arrive whole. Default: a 200-card guide, if the model is advertised to hold it.",
)
@options("num_ctx", "advertised_tokens", "pull", "timeout", "max_cost", "prices", "yes", "json")
def doctor(model: str, tokens: int | None, json: bool, **values: Any) -> None:
    """Check whether a deployment loses text.

    It calls the model as applications do: with default settings and through Ollama's /v1, or with
    the --num-ctx N that you give. Exit 1 means lost text, or a window other than the one requested.
    """
    from lcbench.cli.quotes import can_ask
    from lcbench.report.render.terminal import print_json
    from lcbench.settings import Settings
    from lcbench.truncation.doctor import examine

    def confirm() -> bool:
        return can_ask() and click.confirm(
            f"Send {model} a paid prompt of about {tokens or 10_000:,} tokens?", err=True
        )

    checkups = examine(model, Settings.of(**values), tokens, confirm)
    faults = [f"With {checkup.route}, {fault}." for checkup in checkups for fault in checkup.faults]
    unsure = any(checkup.delivery == "unverified" for checkup in checkups)
    if json:
        print_json({"format": 1, "model": model, "ok": not (faults or unsure), "routes": list(map(asdict, checkups))})
    else:
        _print(model, checkups)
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
