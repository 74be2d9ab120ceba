"""Why a server turned a request down. Statuses and words differ by server, so this goes by what it accepts."""

import math
import re
from dataclasses import replace
from typing import Literal

from lcbench.common.terminal import one_line
from lcbench.ledger.records import Estimate
from lcbench.models.base import (
    Call,
    IncompleteReply,
    Prompt,
    Rejected,
    Reply,
    RequestError,
    TooLong,
    Transient,
)
from lcbench.models.failures import says_too_long
from lcbench.runner.estimates import PADDING
from lcbench.runner.probes import Server

Cause = Literal["schema", "prompt", "reply"]
# Less room than this for a reply is not what keeps a request out, unless the prompt nearly fills the window.
LARGE_REPLY = 2000
SMALLEST_WINDOW = 256
SHORTEST_NOTICE = 30  # characters
_SHORT = Prompt("Hello")


class Refusals:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._longest_taken = SMALLEST_WINDOW
        self._shortest_refused = math.inf
        self._last_text = ""
        self._notices: dict[str, bool] = {}  # whether each suspect text came from the server, and not the model

    def cause(self, error: RequestError, prompt: Prompt, sent: Estimate, call: Call) -> Cause | None:
        """None if the request's own size and schema are not to blame, or if that can't be told."""
        is_refusal = isinstance(error, Rejected | TooLong)
        # A fault that outlasted its retries may be how this server answers a long prompt.
        may_be_length = type(error) in (Transient, IncompleteReply) and sent.tokens > self._longest_taken
        if self._server.info.is_function or not (is_refusal or may_be_length):
            return None
        try:
            if not self._accepts(_SHORT, call):
                return None
            if is_refusal and prompt.schema and not self._accepts(replace(_SHORT, schema=prompt.schema), call):
                return "schema"
            if is_refusal and call.max_output > LARGE_REPLY and self._accepts(replace(prompt, schema=None), call):
                return "reply"
            if sent.tokens < self._shortest_refused or call.window:
                if self._accepts(_filler(sent, call), call):
                    self._longest_taken = max(self._longest_taken, sent.tokens)
                    return None
                if not self._accepts(_SHORT, call):  # The server has gone down meanwhile.
                    return None
                self._shortest_refused = sent.tokens
        except RequestError:
            return None
        return "prompt"

    def check_reply(self, sent: Estimate, call: Call, reply: Reply) -> None:
        """Raises `TooLong` if the text is a notice of overflow, which filler of the same length gets as well."""
        text, info = _without_numbers(reply.text), self._server.info
        is_odd = not reply.usage.output or text == self._last_text
        self._last_text = text
        is_suspect = says_too_long(reply.text) or (info.is_gateway and is_odd and sent.tokens > SMALLEST_WINDOW)
        if is_suspect and len(text) >= SHORTEST_NOTICE and text not in self._notices and not info.is_function:
            same = (self._text_for(probe, call) == text for probe in (_filler(sent, call), _SHORT))
            self._notices[text] = next(same) and not next(same)
        if self._notices.get(text):
            raise TooLong(one_line(reply.text))
        self._longest_taken = max(self._longest_taken, sent.tokens)

    def _text_for(self, probe: Prompt, call: Call) -> str:
        try:
            return _without_numbers(self._server.probe(probe, call.window).text)
        except RequestError:
            return ""

    def _accepts(self, probe: Prompt, call: Call) -> bool:
        try:
            reply = self._server.probe(probe, call.window)
        except RequestError as error:
            if isinstance(error, Rejected | TooLong) or type(error) in (Transient, IncompleteReply):
                return False
            raise
        return probe.question == _SHORT.question or bool(reply.text or reply.thinking or reply.usage.output)


def _filler(sent: Estimate, call: Call) -> Prompt:
    """It shows whether it is the length that the server minds, and not the words."""
    return Prompt(PADDING * (min(sent.high, sent.tokens * 11 // 10) + min(call.max_output, LARGE_REPLY)))


def _without_numbers(text: str) -> str:
    """A notice names the prompt's size, so only its numbers differ from one prompt to the next."""
    return re.sub(r"\d[\d,]*", "0", text.strip())
