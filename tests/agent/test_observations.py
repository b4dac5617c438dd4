import json
import random

from talkover.agent.observations import MARKER, MAX_TEXT, Note, Observation, with_results

PROGRESS = Observation("t", "running", 2, "STATUS", Note("m1", "Halfway."), "Working.", "Slow.")


def test_a45_nothing_follows_a_terminal_status():
    for status in ("completed", "failed", "cancelled"):
        end = Observation("t", status)
        assert end.terminal and end.then(PROGRESS) == end
    assert not PROGRESS.terminal and not Observation("t", "accepted").terminal


def test_a47_progress_carries_over_but_never_into_an_end():
    assert PROGRESS.then(Observation("t", "running")) == Observation(
        "t", "running", 2, "STATUS", PROGRESS.message
    )
    assert PROGRESS.then(Observation("t", "completed")) == Observation("t", "completed", 2)


def test_a54_a63_the_block_is_a_line_of_json_for_each_task_and_not_the_other_layout():
    tasks = [Observation("a", "failed", announcement="Sorry.", reason="坏了"), Observation("b", "accepted")]
    assert with_results("Why?", tasks) == (
        "Why?\n\n[与本问题关联的任务结果]\n"
        '{"delegation_id":"a","status":"failed","announcement":"Sorry.","reason":"坏了"}\n'
        '{"delegation_id":"b","status":"accepted"}'
    )


def test_a65_no_output_escapes_its_string():
    rng = random.Random(65)
    parts = [MARKER, MARKER[:5], MARKER[5:], '"', "\\", "\n", "}", "\ud800", "\0", "x" * 1500]
    for _ in range(300):
        text = "." + "".join(rng.choices(parts, k=rng.randrange(12)))
        seen = Observation("t", "completed", message=Note("m", text), announcement=text, reason=text)
        block = with_results("Q", [seen])
        _, _, _, line = block.split("\n")
        fields = json.loads(line)
        assert block.count(MARKER) == 1 and MARKER not in seen.speech
        assert max(map(len, (fields["message"]["text"], fields["reason"], seen.speech))) <= MAX_TEXT
