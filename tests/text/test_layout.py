import random
import re

import pytest

from beamkit.text.escapes import Unescaped
from beamkit.text.glossary import Glossary
from beamkit.text.layout import Layout
from beamkit.text.spans import code_words, find_spans


def covered(text, spans):
    return [text[span.start : span.end] for span in spans]


def laid_out(text):
    layout = Layout(text, find_spans(text), "en", lambda _: True)
    return layout, layout.sentences(Glossary([]))


@pytest.mark.parametrize(
    "span",
    [
        *(":field", "[[name]]", "<%= user %>", "<?php echo $a; ?>", "$(name)", "%name%", "%Y"),
        *("<kbd>Enter</kbd>", '<code class="a">x <b>y</b></code>', "``a b``", ":ref:`a b`"),
        *("<pre>if a:\n  go</pre>", "```py\nwhile a:\n\n  go\n```", "~~~\ngo on\n~~~", "__name__"),
        *('<i class="a notranslate">Go <i>on</i> now</i>', "<b translate=no>Blue Door</b>"),
        *("{\\an8}", "{\\pos(1,2)\\i1}", "\\N", "\\h", "\\u2026", "\\\\", "C:\\new\\table", "&&"),
    ],
)
def test_spans(span):
    for text in (f"See {span}.", f"{span}, then", f"a ({span}) b"):
        assert covered(text, find_spans(text)) == [span]


def test_ordinary_text_has_no_spans_or_code_words():
    text = (
        'Note: at 5:30 he said:go (so):on, "[the] U.S. and/or e.g. 2 * 3 ~ 6" on 12.05.2020 [sic]'
    )
    assert find_spans(text) == [] and code_words(text) == []
    assert code_words("[laughs] I know.") == code_words("[source]") == []


def test_code_words():
    words = ["--dry-run", "max_retries", "conf.py", "setup()", "/etc/hosts", "[count]", "1.2.3"]
    text = f"Use {', '.join(words)}."
    assert covered(text, code_words(text)) == words


def test_a_users_pattern_joins_the_spans_that_it_overlaps():
    text = "See SKU-12 and §a {x} b§ or <b>§c</b>"
    own = [re.compile(pattern) for pattern in (r"SKU-\d+", "§.*?§", "b>§c", "z*")]
    assert covered(text, find_spans(text, own)) == ["SKU-12", "§a {x} b§", "<b>§c", "</b>"]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Ask our\noffice. Then\r\ngo home.", ["Ask our office.", "Then go home."]),
        ("We must leave\\Nbefore night.", ["We must leave before night."]),
        ("Take the bus to\nLondon today.", ["Take the bus to London today."]),
        ("We must leave<br>before night.", ["We must leave before night."]),
        ("apples\npears\nplums", ["apples", "pears", "plums"]),
        ("Opening hours\nWe open at noon.", ["Opening hours", "We open at noon."]),
        ("Bring these with\n- a pen\n- a cup", ["Bring these with", "- a pen", "- a cup"]),
        ("Go to the\n\nend of it.", ["Go to the", "end of it."]),
        ("{\\an8}Where?\\NI am home.", ["Where?", "I am home."]),
        ("Name\tPrice\\tStock", ["Name", "Price", "Stock"]),
        ("Run the\n```\ngo on\n```\nand stop.", ["Run the", "and stop."]),
    ],
)  # fmt: skip
def test_only_a_break_inside_a_sentence_is_taken_out(text, sentences):
    assert [one.text for one in laid_out(text)[1]] == sentences


@pytest.mark.parametrize("seed", range(5))
def test_any_translation_gets_the_rows_breaks_and_spans(seed):
    rng = random.Random(seed)
    bits = ["go to the", "on", "Stop", ".", ",", " ", " ", "\n", "\\N", "\t", '<a b="c d">', "鸡"]
    for _ in range(300):
        text = "".join(rng.choices(bits, k=rng.randint(0, 14)))
        layout, sentences = laid_out(text)
        made = [
            one.laid_out(
                " ".join(["x"] * rng.randint(1, 3) + covered(one.text, one.spans)), find_spans, "de"
            )
            for one in sentences
        ]
        for kept in ("\n", "\\N", "\t", '<a b="c d">'):
            assert layout.join(made).count(kept) == text.count(kept), text


def test_capitals():
    (sentence,) = laid_out("I TAKE 5 mg OF B12 FROM {name}")[1]
    sentence = sentence.in_sentence_case("en")
    assert sentence.text == "I take 5 mg of B12 from {name}"
    assert sentence.laid_out("Süße 5 mg {name}", find_spans, "de") == "SÜSSE 5 mg {name}"
    assert sentence.laid_out("bir", find_spans, "tr") == "BİR"


@pytest.mark.parametrize(
    ("text", "plain", "translation", "restored"),
    [
        ("Move do&wn", "Move down", "Abwärts", "Ab&wärts"),
        ("Save _As", "Save As", "Ablage als", "_Ablage als"),
        ("E_xit {x}", "Exit {x}", "{x} Ende", "{x} _Ende"),
        ("&File...", "File...", "文件...", "文件(&F)..."),
        ("You\\'re in", "You're in", "Geht's \"gut\"", "Geht\\'s \\\"gut\\\""),
        ('Tap \\"Go\\", it\'s on', 'Tap "Go", it\'s on', "\"Los\" geht's", "\\\"Los\\\" geht's"),
        ("The caf\\u00e9", "The café", "Das Büro", "Das B\\u00fcro"),
    ],
)  # fmt: skip
def test_escapes_and_access_keys(text, plain, translation, restored):
    unescaped = Unescaped(text, find_spans)
    assert (unescaped.text, unescaped.restore(translation)) == (plain, restored)


@pytest.mark.parametrize(
    "text",
    ["AT&T and R&D", "a b&b", "Tom & Jerry", "a &amp; b", "snake_case", "_so_ good", "a=1&bc=2"],
)
def test_ordinary_marks_are_no_access_keys(text):
    assert Unescaped(text, find_spans).text == text
