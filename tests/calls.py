"""Small tools for tests that make calls."""

import asyncio

from talkover.client import Audio, End


async def new_token(gateway, **traits):
    return gateway.keys.issue(await gateway.store.characters.create(**traits))


async def until(call, kind=End, timeout=20):
    """The call's events up to and including the first of `kind`."""
    events = []
    async with asyncio.timeout(timeout):
        async for event in call:
            events.append(event)
            if isinstance(event, kind):
                return events
    raise AssertionError(f"the call closed after {without_audio(events)}")


def without_audio(events):
    return [event for event in events if not isinstance(event, Audio)]


def audio_of(events):
    return b"".join(event.pcm for event in events if isinstance(event, Audio))
