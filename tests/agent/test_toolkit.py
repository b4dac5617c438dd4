import asyncio
import json
import sys
import threading
from datetime import date

import pytest
from pydantic import BaseModel

from talkover.agent.toolkit import MAX_RESULT, MAX_TOOLS, Tool, Toolkit, catalogue
from talkover.engines.base import ToolSpec
from talkover.errors import InputError, ToolError


class Stay(BaseModel):
    start: date
    nights: int = 1


def book(stay: "Stay", room: str = "any") -> Stay:
    """Book a room."""
    return stay


def device_tool(name, **schema):
    async def run(arguments):
        return f"device {name}"

    return Tool(ToolSpec(name, "", schema), run)


async def error_of(toolkit, name, arguments=""):
    result = json.loads(await toolkit.call(name, arguments))
    assert result["success"] is False
    return result["error"]


async def test_a_function_is_described_and_gets_typed_arguments():
    toolkit = Toolkit.of(book)
    (spec,) = toolkit.specs()
    assert (spec.name, spec.description, spec.parameters["required"]) == ("book", "Book a room.", ["stay"])
    for arguments in ('{"stay": {"start": "2030-01-02"}}', {"stay": Stay(start=date(2030, 1, 2))}):
        assert await toolkit.call("book", arguments) == '{"start":"2030-01-02","nights":1}'


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("book", '{"stay": {"start": "soon"}}', "stay.start: Input should be a valid date"),
        ("book", '{"stay": {"start": "2030-01-02"}, "pets": 1}', "pets: Unexpected"),
        ("book", " ", "stay: Missing"),
        ("book", "[]", "not a JSON object"),
        ("book", '{"stay"', "not a JSON object"),
        ("dim", '{"level": 11}', "level: breaks maximum 10"),
        ("fly", "{}", "no tool named 'fly'"),
    ],
)
async def test_a_bad_call_tells_the_model_why(name, arguments, cause, caplog):
    toolkit = Toolkit.of(book)
    toolkit.set_device_tools([device_tool("dim", properties={"level": {"maximum": 10}})])
    assert cause in await error_of(toolkit, name, arguments)
    assert not caplog.records


def test_what_cannot_be_a_tool_is_refused():
    def by_position(a: int, /): ...
    def opaque(lock: threading.Thread): ...
    def undefined(a: "Missing"): ...  # noqa: F821
    def stream():
        yield

    for tools, cause in [
        ([by_position], "by name"),
        ([opaque], "no JSON schema"),
        ([undefined], "no JSON schema"),
        ([stream], "not yield"),
        ([book, book], "two tools are named book"),
        (["book"], "not a str"),
    ]:
        with pytest.raises(InputError, match=cause):
            Toolkit.of(*tools)


async def test_a_device_tool_replaces_no_other_and_stays_on_its_own_call():
    shared = catalogue([book])
    mine, other = Toolkit(1, shared), Toolkit(1, shared)
    mine.set_device_tools(map(device_tool, ["book", "a.b", "a b"]))
    assert [spec.name for spec in mine.specs()] == ["book", "book_2", "a_b", "a_b_2"]
    assert await mine.call("book_2") == '"device book"'
    assert "stay: Missing" in await error_of(mine, "book")
    assert other.specs()[0] is mine.specs()[0] and len(other.specs()) == 1

    with pytest.raises(InputError, match=f"at most {MAX_TOOLS - 1}"):
        mine.set_device_tools(device_tool(f"t{n}") for n in range(MAX_TOOLS))
    assert len(mine.specs()) == 4
    mine.set_device_tools([])
    assert mine.specs() == other.specs()


async def test_plain_functions_run_together_and_off_the_loop():
    class Room:
        barrier = threading.Barrier(40)

        def meet(self):
            return self.barrier.wait(20)

    toolkit = Toolkit.of(Room().meet)
    results = await asyncio.gather(*(toolkit.call("meet") for _ in range(40)))
    assert sorted(map(int, results)) == list(range(40))


async def test_each_call_has_a_time_out():
    release = threading.Event()

    def block():
        release.wait(20)

    async def hang():
        await asyncio.Event().wait()

    toolkit = Toolkit.of(block, hang, timeout_s=0.02)
    errors = await asyncio.gather(error_of(toolkit, "block"), error_of(toolkit, "hang"))
    release.set()
    assert errors == ["the tool gave no answer within 0.02 s"] * 2


async def test_cancelling_a_call_cancels_the_tool():
    async def hang():
        await asyncio.Event().wait()

    call = asyncio.create_task(Toolkit.of(hang).call("hang"))
    await asyncio.sleep(0)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call


@pytest.mark.parametrize("kind", [KeyError, TimeoutError, SystemExit, asyncio.CancelledError])
async def test_a_crash_is_logged_by_type_and_place_without_its_words(kind, caplog):
    async def crash(pin: str):
        raise kind(pin)

    error = await error_of(Toolkit.of(crash), "crash", {"pin": "hunter2"})
    assert error == f"the tool failed with {kind.__name__}"
    assert f"raised {kind.__name__} at {__file__}:{crash.__code__.co_firstlineno + 1}" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    "function", [lambda: sys.exit(1), lambda: next(iter(())), lambda: object(), lambda: Stay(start="x")]
)
async def test_a_plain_function_that_goes_wrong_fails_only_its_call(function):
    assert "the tool failed with" in await error_of(Toolkit.of(function), "_lambda_")


async def test_results_and_errors_are_bounded(caplog):
    async def talk(fail: bool):
        if fail:
            raise ToolError("e" * 10**6)
        return "r" * 10**6

    toolkit = Toolkit.of(talk)
    for text in (
        await toolkit.call("talk", {"fail": False}),
        await error_of(toolkit, "talk", {"fail": True}),
    ):
        assert MAX_RESULT < len(text) < MAX_RESULT + 50 and text.endswith("were cut]")
    assert not caplog.records
