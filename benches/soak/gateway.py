"""`talkover`, with the Duplex engine registered again, as `faulty`, for a provider that misbehaves."""

from dataclasses import replace

from talkover.cli import main
from talkover.engines import ENGINES

if __name__ == "__main__":
    ENGINES["faulty"] = replace(ENGINES["doubao-duplex"], section="faulty")
    main()
