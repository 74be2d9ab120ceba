"""Each option is defined once, so that it means the same in every command."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from lcbench.models.base import ContextRole, Thinking
from lcbench.settings import Ask, ReplyForm, flag

F = TypeVar("F", bound=Callable[..., Any])


def names(text: str) -> tuple[str, ...]:
    """The user's own code has a path, whose case matters."""
    parts = (part.strip() for part in text.split(","))
    return tuple(part if part.startswith(("python/", "python=")) else part.lower() for part in parts if part)


def sizes(text: str) -> tuple[int, ...]:
    try:
        parts = names(text)
        if any(len(part) > 1 and part.startswith("0") for part in parts):  # "3,000" would be 3 and 0
            raise ValueError
        return tuple(map(int, parts))
    except ValueError:
        raise ValueError(f"{text!r} is not a list of whole numbers, such as 25,100,3000.") from None


def weights(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, names(text)))
    except ValueError:
        raise ValueError(f"{text!r} is not a list of numbers, such as 0,0,1.") from None


def window(text: str) -> str | int:
    return int(text) if text.isdecimal() else text.lower()


def _value(kind: Any, metavar: str, text: str) -> dict[str, Any]:
    return {"type": kind, "metavar": metavar, "help": text}


def _switch(text: str) -> dict[str, Any]:
    return {"is_flag": True, "help": text}


# Defaults live in `Settings`: an option that isn't given is left out, and the help text repeats them.
OPTIONS: dict[str, dict[str, Any]] = {
    "cards": _value(sizes, "N,N", "Guide sizes, all of which run. Default: 10 to 3000, with an early stop."),
    "tokens": _value(str, "8k,32k", "Sizes in the model's own tokens, in place of --cards. k is 1,024."),
    "tasks": _value(
        names, "NAME,NAME", "lookup,count (default), absent, update, chain, paraphrase, ordinal, referrers."
    ),
    "strategy": _value(
        names,
        "NAME,NAME",
        "Ways to fill the window. Default: full. memory runs every built-in one, and takes python/FILE.py:CLASS.",
    ),
    "trials": _value(int, "N", "Guides at each size. Default: 3."),
    "lookups": _value(int, "N", "Questions about each guide. Default: 10."),
    "ask": {
        "type": click.Choice(get_args(Ask)),
        "help": "A guide's lookups in one request, or one each. Default: together, unless --reply auto finds better.",
    },
    "reply": {
        "type": click.Choice(["auto", *get_args(ReplyForm)]),
        "help": "The form of the answer. Default: auto, which tries them on short guides if the model misses.",
    },
    "system": _value(str, "TEXT|@FILE", "Your own system prompt."),
    "question": _value(str, "TEMPLATE", "Your own wording of a lookup, with {id}. The reply is free text."),
    "guide_in": {"type": click.Choice(get_args(ContextRole)), "help": "The message that has the guide. Default: user."},
    "schema": {"help": "Hold replies to a JSON schema where the server can. Default: on."},
    "seed": _value(int, "S", "The same seed gives the same guides and questions. Default: 0."),
    "recipe": _value(str, "NAME|FILE", "larkfield-en (default), larkfield-fr, or your own recipe file."),
    "guide": _value(str, "FILE", "Your own catalog: CSV, TSV, XLSX, JSON or JSON Lines."),
    "key": _value(str, "COLUMN", "The catalog's ID column. Default: guessed."),
    "field": _value(str, "COLUMN", "The column to ask for. Default: guessed."),
    "decimal": {"type": click.Choice(["point", "comma"]), "help": "How to read 1,234 where the file doesn't show."},
    "dates": {"type": click.Choice(["dmy", "mdy"]), "help": "How to read 01/02/2025 where the file doesn't show."},
    "sheet": _value(str, "NAME", "The sheet of a workbook that has several."),
    "documents": _value(str, "PATH", "Plant the cards in your own text, code, HTML, DOCX or PDF: a file or a folder."),
    "hops": _value(int, "N", "References to follow in the chain task. Default: 2."),
    "notices": _value(int, "N", "Look-alike notices about each product in the ordinal task. Default: 4."),
    "links": _value(int, "N", "About how many products refer to each one in the referrers task. Default: 3."),
    "top_k": _value(int, "N", "Cards or facts that retrieval sends. Default: 5 cards, 4 facts."),
    "embedder": _value(str, "MODEL", "minilm (local; memory's default), or an Ollama, Gemini or openai/ model."),
    "messages": _value(sizes, "N,N", "Messages of chatter and tool calls to pad the history with. Default: 10."),
    "scenarios": _value(str, "FILE", "Your own scenarios: JSON, JSON Lines or TOML."),
    "history_tokens": _value(int, "N", "The budget of trim and compact, reply included. Default: 2000."),
    "extractor": _value(str, "MODEL", "Writes facts and summaries; verbatim stores messages. Default: MODEL."),
    "weights": _value(weights, "R,I,R", "Of recency, importance and relevance in recall. Default: 0.5,0.5,2."),
    "standing": {"help": "Always recall standing preferences. Default: on."},
    "judge": _value(str, "MODEL", "Also grades each answer against its rubric."),
    "num_ctx": _value(
        window, "auto|server|N", "Ollama's window: sized to fit (default), left to the server, or N tokens."
    ),
    "max_output": _value(int, "N", "Tokens allowed for a reply, thinking included. Default: sized to fit."),
    "thinking": {
        "type": click.Choice(get_args(Thinking)),
        "help": "How much a model that can think does so.",
    },
    "target": _value(float, "SHARE", "The accuracy that a size must reach. Default: 0.9."),
    "relative_target": _value(float, "SHARE", "Instead, a share of the model's own score on short guides."),
    "require_cards": _value(int, "N", "Exit 0 only if the target is confirmed at N cards or more."),
    "require_tokens": _value(str, "N", "The same, in tokens, such as 8192 or 8k."),
    "concurrency": _value(int, "N", "Requests in flight. Default: 1."),
    "max_time": _value(float, "MINUTES", "Start no request after this long."),
    "timeout": _value(float, "SECONDS", "Wait this long for a reply. Default: grows with the prompt."),
    "max_cost": _value(float, "USD", "Never spend more than this, including what the run has already spent."),
    "prices": _value(str, "FILE", "Your own prices, which override the built-in ones."),
    "yes": _switch("Run a paid model without asking and without a cap."),
    "dry_run": _switch("Print requests, tokens and cost, and generate nothing."),
    "advertised_tokens": _value(int, "N", "The model's context size, if the provider reports none or a wrong one."),
    "requests_per_day": _value(float, "R", "Your traffic, for the cost per month."),
    "label": _value(str, "TEXT", "A name for this deployment in tables and plots."),
    "pull": _switch("Download the model if Ollama doesn't have it."),
    "fresh": _switch("Start a new run instead of resuming. Deletes nothing."),
    "out": _value(click.Path(path_type=Path), "DIR", "The run folder. Default: runs/<name>."),
    "json": _switch("Print one JSON document instead of tables."),
}

SOURCE = ("seed", "recipe", "guide", "key", "field", "decimal", "dates", "sheet", "documents")
WORDING = ("ask", "reply", "schema", "system", "question", "guide_in")
QUESTIONS = ("strategy", "lookups", *WORDING, "hops", "notices", "links", "top_k", "embedder", *SOURCE)
CARRYING = ("messages", "scenarios", "history_tokens", "extractor", "embedder", "top_k", "weights", "standing", "judge")
MODEL = ("num_ctx", "max_output", "thinking", "advertised_tokens", "pull", "timeout")
TARGET = ("target", "relative_target", "require_cards", "require_tokens")
RUN = ("concurrency", "max_time", "max_cost", "prices", "yes", "dry_run", "label", "fresh", "out", "json")


one_size = click.option("--cards", type=int, metavar="N", help="A generated guide of this size.")


def options(*chosen: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for name in reversed(chosen):
            declared = f"--{name}/--no-{name}" if name in ("schema", "standing") else flag(name)
            command = click.option(declared, name, default=None, **OPTIONS[name])(command)
        return command

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def example(*commands: str) -> str:
    """An epilog that click leaves unwrapped."""
    return "\b\nExample:\n" + "\n".join(f"  lcbench {command}" for command in commands)
