"""A program that only counts and streams through Anthropic's SDK: the most that this machine allows.

Its arguments are the model, the requests, and how many are in flight. `hosted` gives it a loopback address.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic


def main(model: str, requests: int, concurrency: int) -> None:
    client = anthropic.Anthropic(base_url=os.environ["ANTHROPIC_BASE_URL"], max_retries=0)
    messages, slots = client.messages, threading.Semaphore(concurrency)

    def ask(number: int) -> None:
        fields = {"model": model, "messages": [{"role": "user", "content": f"Question {number}"}]}
        messages.count_tokens(**fields)
        with slots, messages.create(max_tokens=100, stream=True, **fields) as stream:
            list(stream)

    with ThreadPoolExecutor(concurrency * 3 // 2) as pool:
        list(pool.map(ask, range(requests)))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
