"""The files of one run."""

import gzip
import hashlib
import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, adapter_of, read_data, refuse_newer, validate
from lcbench.common.migrations import run_of_format_1
from lcbench.common.output import OutputFolder, is_own_lines, make_folder, open_private, write_atomically
from lcbench.ledger.discovery import STATUS_FILE, STATUSES
from lcbench.ledger.journal import Journal
from lcbench.ledger.records import RUN_FORMAT, Cell, Charge, Manifest, Record, StoredPrompt
from lcbench.models.base import Prompt, Turn
from lcbench.options import parameters

LOCK = ".lock"
_TABLES = ("answers.csv", "summary.json")
# Each journal, with the field that its lines start with.
_JOURNALS = {"requests.jsonl": "request", "spend.jsonl": "id", "carried.jsonl": "cell", "labels.jsonl": "request"}
_FILES = ("run.json", *_JOURNALS, STATUS_FILE, *_TABLES)
# The names that a run gives to the files in its two folders. Any other file there is the user's.
_FOLDERS = {"texts": r"[0-9a-f]{32}\.txt\.gz", "stores": r"[a-z]+-\d+-\d+\.sqlite(-journal|-wal|-shm)?"}
# A guide of a million cards takes about a seventh of this.
MOST_TEXT_BYTES = 1000 * MEGABYTE
# A turn that has only a role and a text is stored as that pair.
_TURNS = TypeAdapter(list[tuple[Literal["user", "assistant"], str] | Turn])
_TOOLS = TypeAdapter(tuple[dict[str, Any], ...])


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger = Journal(path / "requests.jsonl", Record, Record.is_sound)
        self.spend = Journal(path / "spend.jsonl", Charge, Charge.is_sound)
        self.tables = OutputFolder(path, _TABLES)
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
        data = read_data(self._manifest, ours=True)
        refuse_newer(data, RUN_FORMAT, self._manifest)
        # What is too damaged to migrate is named by the checks below.
        with suppress(LookupError, TypeError, AttributeError):
            if data["format"] == 1:
                data = run_of_format_1(data, parameters(data["settings"]["command"]))
        return validate(Manifest, data, self._manifest)

    def is_read_only(self) -> bool:
        """A run of an earlier format is never written to."""
        return self.exists() and self.manifest().format < RUN_FORMAT

    def refuse_links(self) -> None:
        """Someone else may have made this folder, and a link in it would have us read or truncate another file."""
        for name in (*_FILES, *_FOLDERS, LOCK):
            _refuse_link(self.path / name)

    def files(self) -> list[Path]:
        """Those that are there, of all that a run may write."""
        inside = (
            file
            for name, pattern in _FOLDERS.items()
            for file in sorted(self.path.glob(f"{name}/*"))
            if re.fullmatch(pattern, file.name)
        )
        return [*(file for name in _FILES if os.path.lexists(file := self.path / name)), *inside]

    def foreign(self) -> list[Path]:
        """The user's files that a run here would replace, move or append to."""
        known = {LOCK: (b"",), STATUS_FILE: (b"", *STATUSES)}
        found = [self.path / name for name, contents in known.items() if _start_of(self.path / name) not in contents]
        found += [folder for name in _FOLDERS if (folder := self.path / name).is_file()]
        start = re.match(rb'\{\s*"format": ?(\d{1,9})(,\s*"model":)?', _start_of(self._manifest))
        refuse_newer({"format": start and int(start[1])}, RUN_FORMAT, self._manifest)
        if not (start and start[2]):
            # A kill before the first write leaves only the files above.
            return found + [file for file in self.files() if file.name not in known]
        journals = {self.path / name: f'{{"{field}":'.encode() for name, field in _JOURNALS.items()}
        return (
            found + [path for path, start in journals.items() if not is_own_lines(path, start)] + self.tables.foreign()
        )

    def new_store(self, cell: Cell) -> Path:
        """Where a history's facts go. An earlier attempt's are removed, since the ledger can fill it again."""
        store = self.path / "stores" / f"{cell.strategy}-{cell.size}-{cell.trial}.sqlite"
        make_folder(store.parent)
        for leftover in self.files():
            if leftover.name.startswith(store.name):
                leftover.unlink()
        open_private(store, "x").close()
        return store

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self._manifest, adapter_of(Manifest).dump_json(manifest, indent=2, by_alias=True) + b"\n")

    def records(self) -> dict[str, Record]:
        """The last word on each request, unless an earlier line had already finished it."""
        records: dict[str, Record] = {}
        for record in self.ledger.read():
            if not (record.request in records and records[record.request].finished):
                records[record.request] = record
        return records

    def store(self, prompt: Prompt) -> StoredPrompt:
        turns = [asdict(turn) if turn.calls or turn.call_id else [turn.role, turn.text] for turn in prompt.history]
        return StoredPrompt(
            question=prompt.question,
            context=self._store_text(prompt.context) if prompt.context else None,
            context_characters=prompt.shared_characters,
            system=prompt.system,
            history=self._store_text(json.dumps(turns, ensure_ascii=False)) if turns else None,
            schema=prompt.schema,
            context_in=prompt.context_in,
            tools=self._store_text(prompt.tools_text) if prompt.tools else None,
            may_call=prompt.may_call,
        )

    def restore(self, stored: StoredPrompt) -> Prompt:
        """The exact prompt that was sent, whatever the generator would write today."""
        try:
            turns = _TURNS.validate_json(self._text(stored.history)) if stored.history else []
            tools = _TOOLS.validate_json(self._text(stored.tools)) if stored.tools else ()
        except ValidationError:
            raise InputError(f"The text {stored.history} in {self.path} is not a history. Restore texts/.") from None
        return Prompt(
            question=stored.question,
            context=self._text(stored.context) if stored.context else "",
            system=stored.system,
            history=tuple(turn if isinstance(turn, Turn) else Turn(*turn) for turn in turns),
            schema=stored.schema,
            context_in=stored.context_in,
            tools=tools,
            may_call=stored.may_call,
        )

    def _store_text(self, text: str) -> str:
        data = text.encode()
        name = hashlib.sha256(data).hexdigest()[:32]
        path = self._text_path(name)
        if not path.exists():
            make_folder(path.parent)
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


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b"?" if os.path.lexists(path) else b""
    with path.open("rb") as file:
        return file.read(100)


def _refuse_link(path: Path) -> Path:
    if path.is_symlink() or (path.exists() and not (path.is_file() or path.is_dir())):
        raise InputError(
            f"{path} is a link or a special file, which a run folder may not hold. Put a copy in its place."
        )
    return path
