"""The files of one run."""

import gzip
import hashlib
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from lcbench.errors import InputError
from lcbench.files import MEGABYTE, adapter_of, read_data, refuse_newer, validate
from lcbench.ledger.journal import Journal
from lcbench.ledger.records import FORMAT, Carried, Charge, Label, Manifest, Record, StoredPrompt
from lcbench.ledger.status import STATUS_FILE
from lcbench.models.base import Prompt, Turn
from lcbench.output import write_atomically
from lcbench.settings import Settings

OWN_FILES = (
    *("run.json", "requests.jsonl", "spend.jsonl", "carried.jsonl", "labels.jsonl"),
    *("texts", "stores", "answers.csv", "summary.json", STATUS_FILE),
)
# A guide of a million cards takes about a seventh of this.
MOST_TEXT_BYTES = 1000 * MEGABYTE
_TURNS = TypeAdapter(list[tuple[Literal["user", "assistant"], str]])
_OPTIONS = Settings.of().flat()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = Journal(path / "requests.jsonl", Record, Record.is_sound)
        self.spend = Journal(path / "spend.jsonl", Charge, Charge.is_sound)
        self.carried = Journal(path / "carried.jsonl", Carried, Carried.is_sound)
        self.labels = Journal(path / "labels.jsonl", Label)
        self._manifest = path / "run.json"

    @property
    def name(self) -> str:
        return self.path.resolve().name

    def exists(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json. Give a folder such as runs/<name>.")
        self.refuse_links()
        data = read_data(self._manifest)
        refuse_newer(data, FORMAT, self._manifest)
        manifest = validate(Manifest, data, self._manifest)
        try:
            checked = Settings.of(**{name: manifest.settings.get(name) for name in _OPTIONS}).flat()
        except InputError as error:
            raise InputError(f"{self._manifest} has a bad setting: {error}") from None
        settings = {
            name: value if value is None else checked.get(name, value) for name, value in manifest.settings.items()
        }
        return replace(manifest, settings=settings).upgraded()

    def refuse_links(self) -> None:
        """Someone else may have made this folder, and a link in it would have us read or truncate another file."""
        for name in (*OWN_FILES, ".lock"):
            _refuse_link(self.path / name)

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self._manifest, adapter_of(Manifest).dump_json(manifest, indent=2) + b"\n")

    def records(self) -> dict[str, Record]:
        """The last word on each request, unless an earlier line had already finished it."""
        records: dict[str, Record] = {}
        for record in self.ledger.read():
            if not (record.request in records and records[record.request].finished):
                records[record.request] = record
        return records

    def store(self, prompt: Prompt) -> StoredPrompt:
        turns = [[turn.role, turn.text] for turn in prompt.history]
        return StoredPrompt(
            question=prompt.question,
            context=self._store_text(prompt.context) if prompt.context else None,
            context_characters=len(prompt.context),
            system=prompt.system,
            history=self._store_text(json.dumps(turns, ensure_ascii=False)) if turns else None,
            schema=prompt.schema,
            context_in=prompt.context_in,
        )

    def restore(self, stored: StoredPrompt) -> Prompt:
        """The exact prompt that was sent, whatever the generator would write today."""
        try:
            turns = _TURNS.validate_json(self._text(stored.history)) if stored.history else []
        except ValidationError:
            raise InputError(f"The text {stored.history} in {self.path} is not a history. Restore texts/.") from None
        return Prompt(
            question=stored.question,
            context=self._text(stored.context) if stored.context else "",
            system=stored.system,
            history=tuple(Turn(role, text) for role, text in turns),
            schema=stored.schema,
            context_in=stored.context_in,
        )

    def _store_text(self, text: str) -> str:
        data = text.encode()
        name = hashlib.sha256(data).hexdigest()[:32]
        path = self._text_path(name)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, gzip.compress(data, compresslevel=6, mtime=0))
        return name

    def _text(self, name: str) -> str:
        try:
            with gzip.open(self._text_path(name)) as file:
                return file.read(MOST_TEXT_BYTES).decode()
        except (OSError, EOFError, ValueError, zlib.error):
            raise InputError(f"The text {name} in {self.path} is missing or damaged. Restore texts/.") from None

    def _text_path(self, name: str) -> Path:
        # The name comes from a ledger that someone else may have written.
        return _refuse_link(self.path / "texts" / f"{re.sub('[^0-9a-f]', '', name)[:64]}.txt.gz")


def _refuse_link(path: Path) -> Path:
    if path.is_symlink() or (path.exists() and not (path.is_file() or path.is_dir())):
        raise InputError(
            f"{path} is a link or a special file, which a run folder may not hold. Put a copy in its place."
        )
    return path
