"""A timer that runs while the voice model chats on, and that rings even after you hang up.

    DUPLEX_API_KEY=... talkover serve --engine doubao-duplex --profile voice --agent timer:agent

Say "set a timer for 30 seconds", then "make that 10 seconds" or "cancel it".
"""

import asyncio
import re

import talkover


def seconds_in(text: str) -> int | None:
    found = re.search(r"(\d+)\s*(min)?", text)
    return int(found[1]) * (60 if found[2] else 1) if found else None


async def agent(task: talkover.Task) -> str:
    seconds = seconds_in(task.input)
    if seconds is None:
        return "I can only set timers. Tell me how many seconds or minutes."
    while True:
        task.report(f"Counting down from {seconds} seconds.")
        try:
            change = await asyncio.wait_for(task.next_message(), seconds)
        except TimeoutError:
            return f"Your {seconds} second timer is up."
        seconds = seconds_in(change) or seconds
