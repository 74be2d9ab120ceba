"""Writes docs/commands.md from the commands' own help, with each shared option listed once."""

from collections import defaultdict
from pathlib import Path

import click

from lcbench.cli.main import lcbench
from lcbench.options import parameters

PAGE = Path(__file__).parents[1] / "docs/commands.md"
WIDTH = 110
OPENING = """# Commands

```console
$ lcbench limit --help
Usage: lcbench limit [OPTIONS] MODEL...
  Find the effective context with the fewest tokens.
```

Each command is shown with the options that are its own. The [shared options](#shared-options) are listed once,
at the end. `lcbench COMMAND --help` gives both, and `make docs` writes this page."""

Record = tuple[str, str]  # an option, and its help


def reference() -> str:
    root = click.Context(lcbench, info_name="lcbench", terminal_width=WIDTH, **lcbench.context_settings)
    contexts = {name: click.Context(command, root, name) for name, command in lcbench.commands.items()}
    takers: dict[str, dict[Record, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, context in contexts.items():
        subjects = {option: taken.subject for option, taken in parameters(name).items()}
        for option in context.command.get_params(context):
            if (
                isinstance(option, click.Option)
                and "-h" not in option.opts
                and (record := option.get_help_record(context))
            ):
                takers[subjects.get(option.name or "", "Options")][record].append(name)
    parts = [OPENING]
    for name, context in contexts.items():
        own = [record for records in takers.values() for record, names in records.items() if names == [name]]
        parts.append(f"## {name}\n\n```text\n{_help_of(context, own)}```")
    parts.append("## Shared options")
    for subject, shared in takers.items():
        if rows := [_row(record, names) for record, names in shared.items() if len(names) > 1]:
            parts.append("\n".join([f"| {subject} | Meaning | Commands |", "|---|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def _help_of(context: click.Context, options: list[Record]) -> str:
    formatter = context.make_formatter()
    context.command.format_usage(context, formatter)
    context.command.format_help_text(context, formatter)
    if options:
        with formatter.section("Options"):
            formatter.write_dl(options)
    context.command.format_epilog(context, formatter)
    return formatter.getvalue()


def _row(record: Record, commands: list[str]) -> str:
    option, text = (cell.replace("|", r"\|").replace("<", r"\<") for cell in record)
    return f"| `{option}` | {text} | {', '.join(commands)} |"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
