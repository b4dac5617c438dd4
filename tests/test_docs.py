"""Every Python snippet of the manual runs as written, and every link leads somewhere."""

import ast
import asyncio
import inspect
import io
import os
import re
from pathlib import Path
from unittest import mock

import pytest

import talkover
from talkover import testing
from talkover.client import connect
from talkover.engines import local
from tests.calls import new_token, texts_of, until
from tests.models import SMALL
from tests.parrot import parrot

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
SNIPPETS = [
    pytest.param(code, id=f"{page.stem}-{number}", marks=[pytest.mark.models] * ("LocalEngine" in code))
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL), 1)
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("code", SNIPPETS)
async def test_a_snippet_runs(code, serve, stack, speech, monkeypatch):
    agents, gateway, real = [], await serve(parrot()), local.LocalEngine
    stack.enter_context(mock.patch.dict(os.environ))
    monkeypatch.setattr(talkover, "serve", agents.append, raising=False)
    monkeypatch.setattr(local, "LocalEngine", lambda: real(SMALL))
    # What the prose around a snippet says that the reader has.
    names = {name: getattr(testing, name) for name in ("Call", "Failure", "Reply", "Turn")}
    names |= {"connect": connect, "url": gateway.tcp_url, "token": await new_token(gateway)}
    names |= {"pcm": speech, "pcm_24k": speech, "chunks": [speech], "microphone": [speech]}
    names |= {"speaker": io.BytesIO(), "play": io.BytesIO().write}

    code = code.replace("tcp://127.0.0.1:8007", gateway.tcp_url)
    compiled = compile(code, "snippet", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if compiled.co_flags & inspect.CO_COROUTINE:
        await asyncio.wait_for(eval(compiled, names), 30)
    else:
        await asyncio.to_thread(exec, compiled, names)
    for name in [name for name in names if name.startswith("test_")]:
        await names[name]()
    for agent in agents:
        served = await stack.enter_async_context(
            talkover.Gateway(gateway.settings, engine=parrot(), agent=agent)
        )
        async with connect(served.tcp_url, await new_token(served), mode="manual") as call:
            await call.send_text("Hello.")
            assert "You said: Hello." in " ".join(texts_of(await until(call)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert not broken
