import random

import pytest

from beamkit.errors import UsageError
from beamkit.text.alphabet import Alphabet
from beamkit.text.glossary import Glossary
from beamkit.text.languages import Language
from beamkit.text.markers import Masked
from beamkit.text.segments import Segments
from beamkit.text.spans import find_spans
from beamkit.text.suspect import has_odd_length, loops

ASCII = Alphabet(lambda text: text.replace("²", "2").encode("ascii", "ignore").decode())


def covered(text, spans):
    return [text[span.start : span.end] for span in spans]


def segments(text, fits=lambda _: True):
    cut = Segments(text, find_spans(text))
    cut.split("en", fits)
    return cut


@pytest.mark.parametrize(
    "name", ["de", "German", "german", "deu_Latn", "de-DE", "de_DE", "Deutsch"]
)
def test_names_of_a_language(name):
    language = Language.parse(name)
    assert (language.code, language.name) == ("de", "German")
    assert language.among(["nld_Latn", "deu_Latn", "gsw_Latn"]) == "deu_Latn"


def test_scripts_and_unknown_languages():
    assert Language.parse("zh-TW").among(["zho_Hans", "zho_Hant"]) == "zho_Hant"
    assert Language.parse("da").among(["sv", "no"]) is None
    names = ["English", "français", "Malay", "Traditional Chinese", "Brazilian Portuguese"]
    assert [Language.parse(name).code for name in names] == ["en", "fr", "ms", "zh", "pt"]
    with pytest.raises(UsageError, match="names no language"):
        Language.parse("Malayalum")


@pytest.mark.parametrize(
    "span",
    [
        *("{amount}", "{0}", "{}", "{:.2f}", "{0:.2f}", "{{ user.name }}", "${total}", "%{n}"),
        *("{n, number}", "%s", "%d", "%1$s", "%(name)s", "%.2f", "%@", "%1", "%%", "%PATH%"),
        *(
            "$HOME",
            "&amp;",
            "&#39;",
            "<b>",
            "</b>",
            "<br/>",
            "<0>",
            '<a href="x>y">',
            "<x:g id='1'/>",
        ),
        *("https://a.org/b_(c)?d=1&e=%20", "www.a.org", "a.b@c.org", "`ls -l`", "\\n", "[b]"),
        *("<!-- a note -->", "<code>x = 1</code>", "{% if a %}"),
    ],
)
def test_spans(span):
    for text in (f"See {span}.", f"{span}, then", f"a ({span}) b"):
        assert covered(text, find_spans(text)) == [span]


@pytest.mark.parametrize(
    "text",
    [
        "50% of it, 20%off or 5 % less",
        "$90-million, US$5",
        "a < b > c, x<3",
        "AT&T R&D",
        "[sic] #1",
    ],
)
def test_ordinary_text_has_no_spans(text):
    assert find_spans(text) == []


def test_characters_that_are_lacking():
    text = "鸡肉costs ₹5 a m², said Özdemir👩‍🎨 to a soft\u00adhyphen"
    assert covered(text, ASCII.spans(text)) == ["鸡肉", "₹5", "m²", "Özdemir👩‍🎨"]
    assert covered(text, ASCII.spans(text, inside_words=False)) == ["鸡肉", "₹5", "m²", "👩‍🎨"]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "Gate 4 is shut. Take bus 17.  Call 902.",
            ["Gate 4 is shut.", "Take bus 17.", "Call 902."],
        ),
        ("1. Ask Dr. Lee.\n\n- - -\nGo", ["Ask Dr. Lee.", "Go"]),
        ("<p>One</p><p><b>Two.</b> <i>Go</i> on.</p>", ["One", "Two.", "<i>Go</i> on."]),
        ("<b>Yes</b> or <b>no</b>", ["<b>Yes</b> or <b>no</b>"]),
        ('Go <a title="A. B! C">on</a> to a.org. {x} left.', None),
        ("{n, plural, one {# file} other {# files}}", ["# file", "# files"]),
        ("{a} <b>%s</b> 12 ... https://a.org", []),
    ],
)
def test_segments(text, parts):
    expected = ['Go <a title="A. B! C">on</a> to a.org.', "{x} left."] if parts is None else parts
    assert segments(text).sentences().parts == expected


def test_a_long_sentence_is_cut_at_its_clauses():
    cut = segments("one two three, four five six; seven eight nine ten", lambda s: len(s) < 22)
    assert cut.sentences().parts == ["one two three,", "four five six;", "seven eight nine ten"]
    assert cut.cut_sentence


@pytest.mark.parametrize("seed", range(20))
def test_cutting_and_masking_can_be_undone(seed):
    rng = random.Random(seed)
    bits = [*" \n\r\t.!?{}<>%[]1", "Go", "on", ". ", "<b>", "</b>", "<p>", "{x}", "%s", "[1]", "鸡"]
    for _ in range(100):
        text = "".join(rng.choices(bits, k=rng.randint(0, 25)))
        cut = segments(text, lambda part: len(part) < 15)
        sentences = cut.sentences()
        assert sentences.join(sentences.parts) == text
        for start, end in cut.parts:
            masked = Masked(text[start:end], cut.spans_in(start, end))
            assert masked.restore(masked.text) == text[start:end]


def test_markers():
    text = "Click <b>here</b> for %s, %d or {x} [2]"
    masked = Masked(text, find_spans(text))
    assert masked.text == "Click [1] here [2] for [3], [4] or [5]"
    assert masked.restore("[5] [1] hier [ 2 ] für [3], [4]") == "{x} [2] <b>hier</b> für %s, %d"
    broken = ["[1][2][3][4]", "[1][2][3][4][5][5]", "[2][1][3][4][5]", "[1][2][4][3][5]"]
    assert [masked.restore(output) for output in broken] == [None] * 4


def test_glossary():
    entries = {"ice": "Eis", "ice cream": "Speiseeis", "IT": "EDV", "C++": "Cpp", "鸡": "Huhn"}
    text = "Ice  cream, nice ice; it is IT in C++ 吃鸡肉"
    found = [(text[t.start : t.end], t.target) for t in Glossary(entries.items()).find(text)]
    assert found == [("Ice  cream", "Speiseeis"), ("ice", "Eis"), *list(entries.items())[2:]]
    with pytest.raises(UsageError, match="both 'b' and 'c'"):
        Glossary([("a", "b"), ("a", "c")])


def test_a_mark_belongs_to_its_word():
    glossary = Glossary([("cafe\u0301", "Stu\u0308bchen"), ("cafe", "Bar"), ("कम", "wenig")])
    assert [term.target for term in glossary.find("Café cafe\u0301 कमी")] == ["Stübchen"] * 2


def test_suspect_outputs():
    assert loops("Das ist " + "sehr gut, " * 4) and loops("好的" * 12)
    assert not loops("Nein, nein, nein!") and not loops("Titel " + "-" * 40)
    long = "The city council has approved the construction of a new bridge."
    assert has_odd_length(long, "Die Stadt.") and has_odd_length("Hello", long)
    assert not has_odd_length("OK", "In Ordnung") and not has_odd_length(
        long, "市议会已批准建造一座新桥。"
    )
