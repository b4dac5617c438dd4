import random

from talkover.session.liaison.script import Script


def test_however_text_is_cut_and_taken_every_word_comes_out_once():
    rng = random.Random(33)
    text = "It is 23.5 degrees. Dr. No said: “go!”\n今天很好。Then more, and more"
    for _ in range(200):
        script, said, at = Script(), [], 0
        while at < len(text):
            script.write(text[at : (at := at + rng.randint(1, 9))])
            if script and rng.random() < 0.5:
                said.append(script.take(rng.randint(1, 60)))
                if rng.random() < 0.3:
                    script.put_back([said.pop()])
        assert "".join([*said, script.take_all()]).replace("\n", "").replace(" ", "") == "".join(text.split())


def test_a33_what_has_no_word_in_it_is_never_ready():
    script = Script()
    script.write("……\n```\nprint(1)\n```\n")
    script.add(" ")
    assert not script
