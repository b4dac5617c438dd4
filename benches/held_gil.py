"""`talkover`, with the GIL held for 200 ms in every 2 s, as by a slow tool or a long collection."""

import ctypes
import threading
import time

from talkover.cli import main

HELD_MICROSECONDS = 200_000
FREE_SECONDS = 1.8137
"""With the hold, not a whole number of frames."""


def hold() -> None:
    # Unlike `time.sleep`, a call through `PyDLL` keeps the GIL, so every Python thread stops.
    usleep = ctypes.PyDLL(None).usleep
    while True:
        time.sleep(FREE_SECONDS)
        usleep(HELD_MICROSECONDS)


if __name__ == "__main__":
    threading.Thread(target=hold, daemon=True).start()
    main()
