"""A quick test that spares a costly pattern must never hide one of its matches."""

import random

from beamkit.text import spans, suspect


def test_no_loop_is_hidden(monkeypatch):
    draw = random.Random(0)

    def letters(most):
        return "".join(draw.choices("abcde ", k=draw.randint(0, most)))

    texts = [
        letters(12) + letters(draw.choice((4, 12, 220))) * draw.randint(2, 7) + letters(12)
        for _ in range(2000)
    ]
    found = list(map(suspect.loops, texts))
    monkeypatch.setattr(suspect, "_may_loop", lambda _: True)
    assert found == list(map(suspect.loops, texts))
    assert 500 < sum(found) < 1500


def test_no_code_word_is_hidden():
    draw = random.Random(0)
    pieces = ["ab", "c", "De", "é", "1", "23", "--", "()", *"-@/~_.[] "]
    texts = ("".join(draw.choices(pieces, k=draw.randint(1, 6))) for _ in range(50_000))
    with_code = [text for text in texts if spans._CODE_WORD.search(text)]
    assert len(with_code) > 1000
    assert [text for text in with_code if not spans._MAY_HAVE_CODE.search(text)] == []
