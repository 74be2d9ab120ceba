"""Which conversation and questions the options ask for: built in, a scenario file, LoCoMo, or with the user's log."""

from collections.abc import Iterator
from pathlib import Path

from lcbench.common import patterns
from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data, validate
from lcbench.common.terminal import note, warn
from lcbench.conversation.locomo import is_locomo, read_locomo
from lcbench.conversation.scenarios import MOST_MESSAGES, Script, ScriptWithLog, Statement, ToolUse, script_of
from lcbench.sources.agent import agent_wording
from lcbench.sources.session import Session, read_session
from lcbench.spec import RunSpec, flag


def load_script(spec: RunSpec) -> Script:
    if (language := spec.recipe.removeprefix("larkfield-")) not in ("en", "fr"):
        raise InputError(f"--recipe is {spec.recipe!r}, but memory takes en or fr. Give a file with --scenarios.")
    usual = read_data(path := GENERATORS / f"conversation-{language}.toml")
    given = usual
    if spec.scenarios:
        is_built_in = spec.scenarios == "rules" and not Path(spec.scenarios).exists()
        path = GENERATORS / f"rules-{language}.toml" if is_built_in else Path(spec.scenarios).expanduser()
        given = read_data(path)
    if is_locomo(given):
        if padding := next((name for name in ("messages", "session") if getattr(spec, name) not in (None, (0,))), None):
            raise InputError(f"LoCoMo's conversations are used as they are. Leave out {flag(padding)}.")
        errata = Path(spec.errata).expanduser() if spec.errata else None
        return read_locomo(given, path, errata, validate(Script, usual, path))
    if spec.errata:
        raise InputError("--errata corrects LoCoMo. Give its file with --scenarios.")
    script = script_of(given, usual, path)
    return _with_log(script, Path(spec.session).expanduser(), language, spec) if spec.session else script


def _with_log(script: Script, path: Path, language: str, spec: RunSpec) -> ScriptWithLog:
    session = read_session(path)
    for line in session.notes:
        note(line)
    exchanges = list(_exchanges(session, language))
    # A fact that the log states too could be recalled without the statement that is under test.
    facts = {one.fact for one in script.conversation} | {one.fact for one in script.scenarios}
    log = [one for one in exchanges if not any(patterns.found(fact, one.all_text) for fact in filter(None, facts))]
    if not log:
        raise InputError(f"Every exchange of {path} mentions a fact that a scenario asks about. Give another session.")
    if len(log) < len(exchanges):
        note(f"{path.name}: {len(exchanges) - len(log):,} exchange(s) are left out, as they mention a scenario's fact.")
    if max(spec.messages or [0]) > (length := sum(statement.messages for statement in log)):
        warn(f"{path.name} has only {length:,} messages, so it repeats.")
    return ScriptWithLog.model_validate(dict(script) | {"log": log, "messages": [min(length, MOST_MESSAGES)]})


def _exchanges(session: Session, language: str) -> Iterator[Statement]:
    """Each round of calls is an exchange of its own, since an agent may work for hours on one request."""
    wording, steps = agent_wording(language), session.steps[::-1]

    def take(role: str) -> str | None:
        return steps.pop()[0].text if steps and steps[-1][0].role == role and len(steps[-1]) == 1 else None

    while steps:
        text, tool = take("user"), None
        if steps and len(steps[-1]) > 1:
            asking, *results = steps.pop()
            call = "\n".join(filter(None, (asking.text, *map(str, asking.calls))))
            tool = ToolUse(call=call, result="\n".join(result.text for result in results))
        yield Statement(user="", text=text or wording.go_on, tool=tool, reply=take("assistant") or wording.noted)
