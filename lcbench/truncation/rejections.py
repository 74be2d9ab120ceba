"""Why did the server turn a request down? Its wording may be new to us, so this goes by what it accepts."""

from dataclasses import replace
from typing import Literal

from lcbench.ledger.records import Estimate
from lcbench.models.base import Call, Prompt, Rejected, RequestError, TooLong
from lcbench.truncation.estimates import PADDING
from lcbench.truncation.probes import Server

Cause = Literal["schema", "prompt", "reply"]
# Less room than this for a reply is not what keeps a request out, unless the prompt nearly fills the window.
LARGE_REPLY = 2000


def cause_of_rejection(server: Server, prompt: Prompt, sent: Estimate, call: Call) -> Cause | None:
    """The schema, the size of the prompt, or the room asked for the reply. None if it is none of them."""

    def accepts(probe: Prompt) -> bool:
        try:
            server.probe(probe, call.window)
        except (Rejected, TooLong):
            return False
        return True

    try:
        if not accepts(short := Prompt("Hello")):
            return None
        if prompt.schema and not accepts(replace(short, schema=prompt.schema)):
            return "schema"
        if call.max_output > LARGE_REPLY and accepts(replace(prompt, schema=None)):
            return "reply"
        # Filler shows whether it is the length that the server minds, and not the words.
        filler = min(sent.high, sent.tokens * 11 // 10) + min(call.max_output, LARGE_REPLY)
        return None if accepts(Prompt(PADDING * filler)) else "prompt"
    except RequestError:
        return None
