"""An agent with two common faults: `lcbench watch -- python examples/agent_loop.py MODEL`. `--mended` has neither."""

import sys
import time
from pathlib import Path

import ollama

MODEL, IS_MENDED = sys.argv[1], "--mended" in sys.argv
HANDBOOK = Path(__file__).with_name("handbook.md").read_text(encoding="utf-8")
ROWS = Path(__file__).with_name("catalog.csv").read_text(encoding="utf-8").splitlines()[3:]

history = [{"role": "user", "content": "Find the cheapest desk in the price list."}]
for page in range(5):
    clock = "" if IS_MENDED else f"The time is {time.strftime('%H:%M:%S')}. "
    system = {"role": "system", "content": f"You work for a furniture shop. {clock}Follow this handbook.\n{HANDBOOK}"}
    history += [
        {"role": "assistant", "tool_calls": [{"function": {"name": "read_page", "arguments": {"page": page}}}]},
        {"role": "tool", "content": "\n".join(ROWS[10 * page : 10 * page + 10])},
    ]
    ollama.chat(MODEL, [system, *history], options={"num_ctx": 4096 if IS_MENDED else 2048, "num_predict": 8})
