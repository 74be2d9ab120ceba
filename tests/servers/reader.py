"""A tokenizer and a flawless model for the loopback servers. It shares no code with lcbench."""

import json
import re

_TOKEN = re.compile(r" ?[^\W\d]{1,7}|\d|\s|.", re.S)
_CARD = re.compile(r"Product (LF-\d+): [^\n]*?Warranty: (\d+) months\. Ships from (\w+)\.")


def tokenize(text):
    return _TOKEN.findall(text)


def is_question(text):
    """Whether this is a request of the benchmark, and not a probe for a token count."""
    return bool(re.search("Answer (with|in) ", text.rpartition("\n\n")[2]))


def answer(text):
    """The right reply, as far as the text that arrived allows."""
    guide, _, question = text.rpartition("\n\n")
    cards = {key: (int(months), warehouse) for key, months, warehouse in _CARD.findall(guide)}
    if counted := re.search(r"ship from (\w+) with a warranty of (\d+)", question):
        values = {"count": list(cards.values()).count((int(counted[2]), counted[1]))}
    else:
        values = {key: cards.get(key, [None])[0] for key in re.findall(r"LF-\d+", question)}
    if '{"answers"' in question:
        return json.dumps({"answers": [{"id": key, "value": value} for key, value in values.items()]})
    if "JSON" in question or not values:
        return json.dumps(values)
    if counted:
        return str(values["count"])
    return "\n".join(f"{key}: {months} months" if months else f"{key}: unknown" for key, months in values.items())


def always(reply):
    return lambda text: reply


def fails_from(cards, reply=None):
    """Flawless below a size. From there on it gives `reply`, or wrong numbers in valid JSON."""

    def model(text):
        right = answer(text)
        if text.count("Product LF-") < cards:
            return right
        return re.sub(r"(: |^)\d+", r"\g<1>99", right) if reply is None else reply

    return model
