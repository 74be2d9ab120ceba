"""Gives each command the flags of its `RunSpec`, and groups its help by subject."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lcbench.spec import flag

if TYPE_CHECKING:
    from lcbench.options import Parameter

PATH = click.Path(path_type=Path)
as_json = click.option("--json", is_flag=True, help="Print one JSON document instead of tables.")
one_size = click.option("--cards", type=int, metavar="N", help="A generated guide of this size.")


class _Command(click.Command):
    @cached_property
    def _from_the_spec(self) -> dict[click.Parameter, str]:
        """Each flag with its subject. Only the command that runs waits for these imports."""
        from lcbench.options import parameters

        return {_flag(name, taken): taken.subject for name, taken in parameters(self.name or "").items()}

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._from_the_spec, *super().get_params(ctx)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        subjects = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                subjects[self._from_the_spec.get(parameter, "Options")].append(record)
        for subject, records in subjects.items():
            with formatter.section(subject):
                formatter.write_dl(records)


def _flag(name: str, taken: "Parameter") -> click.Option:
    """It passes its text on as it is, since `spec_of` checks values for Python too."""
    from lcbench.options import words_of
    from lcbench.tasks import TASKS

    text = taken.option.help.replace("{tasks}", ", ".join(TASKS))
    if taken.default:
        text += f" Default: {'on' if taken.default is True else words_of(name, taken.default)[1]}."
    if taken.hint is bool:
        declared = f"{flag(name)}/{flag(f'no_{name}')}" if taken.default else flag(name)
        return click.Option([declared], is_flag=True, default=None, help=text)
    names = [flag(name), *["--tokens"] * (name == "guide_tokens")]  # as the other commands call a size in tokens
    return click.Option(names, metavar=taken.option.metavar or "|".join(taken.choices), help=text)


def for_a_run(function: Callable[..., Any]) -> Callable[..., Any]:
    dry_run = click.option("--dry-run", is_flag=True, help="Print requests, tokens and cost, and generate nothing.")
    out = click.option("--out", type=PATH, metavar="DIR", help="The run folder. Default: runs/<name>.")
    return dry_run(out(as_json(function)))


def command(*examples: str, takes_a_spec: bool = True, **more: Any) -> Callable[[Callable[..., Any]], click.Command]:
    # Click leaves a paragraph that starts with \b unwrapped.
    epilog = "\b\nExample:\n" + "\n".join(f"  lcbench {example}" for example in examples)
    return click.command(cls=_Command if takes_a_spec else click.Command, epilog=epilog, **more)
