"""The questions about a catalog: generic sentences, with the names of its columns filled in."""

import re
from collections.abc import Mapping

from lcbench.files import GENERATORS, read_data, validate
from lcbench.parsing import AnswerKind
from lcbench.sources.wording import Wording, fill


def load_wording(recipe: str, key: str, kind: AnswerKind) -> Wording:
    language = recipe.removeprefix("larkfield-")
    path = GENERATORS / f"catalog-{language}.toml"
    data = read_data(path)
    wording = _filled(data["wording"], {"key": _inert(key), "field": _inert(kind.field)})
    return validate(Wording, wording | {"placeholder": data["placeholders"][kind.type]}, path)


def _inert(name: str) -> str:
    """The sentences are filled in again for each question, when a column named {id} must not be a slot."""
    return re.sub(r"\{(\w+)\}", r"{ \1 }", name)


def _filled(section: Mapping[str, object], names: Mapping[str, str]) -> dict[str, object]:
    return {
        name: _filled(part, names) if isinstance(part, dict) else fill(str(part), names)
        for name, part in section.items()
    }
