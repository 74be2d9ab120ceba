"""Writes docs/commands.md from the commands' own help."""

from pathlib import Path

import click

from lcbench.cli.main import lcbench

PAGE = Path(__file__).parents[1] / "docs/commands.md"


def reference() -> str:
    root = click.Context(lcbench, info_name="lcbench", terminal_width=110, **lcbench.context_settings)
    parts = ["# Commands\n\nThis page is each command's `--help`. `make docs` writes it."]
    for name, command in lcbench.commands.items():
        parts.append(f"## {name}\n\n```text\n{command.get_help(click.Context(command, root, name))}\n```")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
