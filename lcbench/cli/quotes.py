"""Shows what a run would cost, and asks before a paid one."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict

import click

from lcbench.analysis.spending import dollars
from lcbench.ledger.records import FORMAT
from lcbench.report.document import Table, number
from lcbench.report.render.terminal import print_json, print_table, say
from lcbench.runner.forecast import Quote


def print_quotes(quotes: Sequence[Quote], *, as_json: bool = False) -> None:
    if as_json:
        print_json({"format": FORMAT, "dry_run": True, "models": [asdict(quote) for quote in quotes]})
        return
    header = ("model", "requests", "input tokens", "tokens are", "output tokens at most", "cost")
    rows = [
        (
            quote.model,
            number(quote.requests),
            number(quote.input_tokens),
            "an estimate" if quote.estimated else "counted",
            number(quote.max_output_tokens),
            _cost(quote),
        )
        for quote in quotes
    ]
    print_table(Table("Requests still to send", header, rows, ("model", "tokens are", "cost")))
    for quote in quotes:
        if quote.price:
            earlier = f" Already spent: {dollars(quote.spent_usd)}." if quote.spent_usd else ""
            say(f"{quote.model}: prices from {quote.price.source}, as of {quote.price.date}.{earlier}")
        if quote.high_if_passing_usd is not None:
            say(
                f"{quote.model}: if it passes on short guides at once, these are the requests, and they cost at most "
                f"{dollars(quote.high_if_passing_usd)}. The high cost allows for trying other ways of asking, and for "
                "keeping the dearest. --reply json rules that out."
            )
    if any(quote.price for quote in quotes):
        say("The low cost has terse replies and a cache that always hits. The high one has neither.")


def _cost(quote: Quote) -> str:
    if quote.high_usd is None:
        return "unknown"
    return f"{dollars(quote.low_usd)} to {dollars(quote.high_usd)}" if quote.is_paid else "free (local)"


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(quotes: Sequence[Quote]) -> bool:
    with redirect_stdout(sys.stderr):
        print_quotes(quotes)
        return click.confirm("Send these requests?", err=True)
