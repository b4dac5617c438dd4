"""A talking clock. Run `python clock.py`, and open the link that it prints."""

from datetime import datetime

import talkover


async def agent(task: talkover.Task) -> str:
    return f"You said: {task.input} The time is {datetime.now():%H:%M}."


if __name__ == "__main__":
    talkover.serve(agent)
