import asyncio
from contextlib import aclosing

import pytest

from talkover.server.auth import Keys
from talkover.server.characters import page_token, temporary_token
from talkover.server.config import Settings
from talkover.server.store import Store


async def test_a_temporary_character_goes_even_after_a_failure(tmp_path):
    settings = Settings(data_dir=tmp_path)
    async with aclosing(await Store.open(settings)) as store:
        with pytest.raises(ConnectionError):
            async with temporary_token(settings) as token:
                npcid = Keys.load(settings).verify(token)
                assert await store.load_call(npcid)
                raise ConnectionError
        assert await store.load_call(npcid) is None


async def test_the_page_keeps_one_character_until_it_is_deleted(tmp_path):
    settings = Settings(data_dir=tmp_path)
    keys = Keys.load(settings)
    async with aclosing(await Store.open(settings)) as store:
        tokens = await asyncio.gather(*(page_token(store, keys) for _ in range(4)))
        (npcid,) = set(map(keys.verify, tokens))
    async with aclosing(await Store.open(settings)) as store:
        assert keys.verify(await page_token(store, keys)) == npcid
        await store.characters.delete(npcid)
        assert keys.verify(await page_token(store, keys)) != npcid
