"""A model with random weights writes nonsense, so whatever is German here came from the memory."""

import csv
import json
import os
import random
from pathlib import Path

import openpyxl
import polib
import pytest
from lxml import etree
from rapidfuzz import fuzz

import beamkit
from beamkit.tasks.translate.memory import indexing
from tests.support import commands
from tests.support.results import workbook

PAIRS = {"The door is open.": "Die Tür ist offen.", "=Take the bus": "=Nimm den Bus"}
TMX = """<?xml version="1.0" encoding="{}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd">
<tmx version="1.4"><header srclang="en-US"/><body>
<tu><tuv xml:lang="fr"><seg>Oui</seg></tuv><tuv xml:lang="DE-de"><seg>Die Tür ist offen.</seg></tuv>
<tuv xml:lang="EN-US"><note>x</note><seg>The door <!-- x -->is <hi>open</hi>.</seg></tuv></tu>
<tu><tuv lang="en-GB"><seg>=Take the bus</seg></tuv><tuv lang="de"><seg>=Nimm den Bus</seg></tuv></tu>
<tu><tuv xml:lang="en"><seg>Go <bpt i="1">&lt;b></bpt>on<ept i="1">&lt;/b></ept></seg></tuv>
<tuv xml:lang="de"><seg><bpt i="1">&lt;b></bpt>Los<ept i="1">&lt;/b></ept></seg></tuv></tu>
</body></tmx>"""  # noqa: E501
UNITS = "".join(
    f'<trans-unit id="{at}"><source>{text}</source><target>{own}</target></trans-unit>'
    for at, (text, own) in enumerate(PAIRS.items())
)
FILES = {
    "m.tmx": TMX.format("UTF-8").encode(),
    "wide.tmx": TMX.format("UTF-16").encode("utf-16"),
    "latin.tmx": TMX.format("ISO-8859-1").encode("latin-1"),
    "m.xliff": f'<xliff version="1.2"><file target-language="de"><body>{UNITS}</body></file></xliff>',  # noqa: E501
    "m.po": "".join(f'msgid "{text}"\nmsgstr "{own}"\n\n' for text, own in PAIRS.items()),
    "m.tsv": "".join(f"{text}\t{own}\n" for text, own in PAIRS.items()),
    "m.csv": "Our texts\n\nid;German;English\n" + "".join(f"1;{b};{a}\n" for a, b in PAIRS.items()),
    "m.json": json.dumps(PAIRS),
    "m.jsonl": "".join(json.dumps({"de": b, "en": a}) + "\n" for a, b in PAIRS.items()),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def engine(marian_model):
    return beamkit.load(marian_model[0])


@pytest.fixture
def asked(engine, monkeypatch):
    """The prompts that reach the engine."""
    seen, run = set(), engine.run
    monkeypatch.setattr(engine, "run", lambda all: run(seen.add(r.prompt) or r for r in all))
    return seen


@pytest.fixture
def translate(engine):
    def run(rows, memory=None, **options):
        options = {"model": engine, "max_tokens": 4, "beam_width": 2} | options
        return beamkit.translate(rows, "en", "de", memory=memory, **options).to_list()

    return run


def saved(name, data):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


def column(rows, name="prediction"):
    return [row[name] for row in rows]


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_is_reused_and_not_decoded(translate, asked, name):
    rows = translate([*PAIRS, " The door is open.\n"], saved(name, FILES[name]))
    assert column(rows) == [*PAIRS.values(), " Die Tür ist offen.\n"]
    assert {(row["origin"], row["memory_file"]) for row in rows} == {("memory", name)}
    assert not asked


def test_a_workbook_and_the_inline_codes_of_tmx(translate):
    files = [saved("m.tmx", FILES["m.tmx"]), saved("m.xlsx", workbook([["Stop", "Halt"]]))]
    assert column(translate(["Go <b>on</b>", "Stop"], files)) == ["<b>Los</b>", "Halt"]


def test_spaces_and_accents_match_however_they_were_typed(translate):
    memory = {"Cafe\u0301\xa0now": "Jetzt Kaffee", "Run 5 km": "Lauf 5\xa0km"}
    found = translate(["Café now", "Run\xa07 km"], memory)
    assert column(found) == ["Jetzt Kaffee", "Lauf 7\xa0km"]


def test_sentences_are_reused_one_by_one(translate, engine, asked):
    memory = {"Gate 4 is shut. Take the bus.": "Tor 4 ist zu. Nimm den Bus.", "Go on.": "Weiter."}
    rows = translate(["<p>Take the bus.</p> Go on.", "Gate 9 is shut. We are late.", "..."], memory)
    assert asked == {tuple(engine.info.encode("We are late."))}
    assert column(rows, "origin") == ["memory", "mixed", "source"]
    assert rows[0]["prediction"] == "<p>Nimm den Bus.</p> Weiter."
    assert rows[1]["prediction"] == "Tor 9 ist zu. " + translate(["We are late."])[0]["prediction"]


def test_sentences_that_do_not_correspond_are_not_paired(translate):
    memory = {"Ask {a}. Call {b}.": "Ruf {b} an. Frag {a}.", "It rains. Stay in.": "Bleib drin."}
    assert column(translate(["Ask {a}.", "It rains."], memory), "origin") == ["model", "model"]


@pytest.mark.parametrize(
    ("old", "translation", "new", "right"),
    [
        ("Page 1 of 5", "Von 5 Seite 1", "Page 2 of 17", "Von 17 Seite 2"),
        ("Page 1 of 5", "Seite 1 von 5", "Page 5 of 1", "Seite 5 von 1"),
        ("Pay 1,200.50 now", "Zahl 1.200,50", "Pay 3,000,000.25 now", "Zahl 3.000.000,25"),
        ("It has 3 kg", "Es hat 3 kg", "It has 2.5 kg", "Es hat 2,5 kg"),
        ("Get Python 3.9", "Hol Python 3.9", "Get Python 3.12", "Hol Python 3.12"),
        ("{a} met {b}", "{b} traf {a}", "%(x)s met {a}", "{a} traf %(x)s"),
        ('<a href="x">Go</a> 5GB', '<a href="x">Los</a> 5GB', "<b>Go</b> 8GB", "<b>Los</b> 8GB"),
        ("Page 3 of 3", "Von 3 Seite 3", "Page 2 of 3", None),
        ("We have 3 dogs", "Wir haben drei Hunde", "We have 4 dogs", None),
        ("It is 10 miles", "Es sind 16 km", "It is 20 miles", None),
        ("Come at 10 a.m.", "Komm um 10 Uhr", "Come at 12 a.m.", None),
        ("Hello {name}", "Hallo", "Hello {user}", None),
        ("Take {n} now", "Nimm {n}", "Take 5 now", None),
    ],
)
def test_numbers_and_placeholders_are_put_right(translate, old, translation, new, right):
    (row,) = translate([new], {old: translation})
    assert row["origin"] == ("adapted" if right else "model")
    assert right in (None, row["prediction"])


def test_a_number_that_takes_another_plural_is_decoded(chat_model):
    rows = ["We have 3 files", "We have 5 files"]
    options = {"model": chat_model[0], "max_tokens": 1, "memory": {"We have 2 files": "2 файла"}}
    found = beamkit.translate(rows, "en", "ru", **options)
    assert list(found["origin"]) == ["adapted", "model"] and found[0]["prediction"] == "3 файла"


def test_the_near_match_is_that_of_a_full_search(translate):
    rng, texts = random.Random(0), commands.random_rows(400, most_sentences=1)
    texts = [f"{a[:-1]} {b.lower()}" for a, b in zip(texts[::2], texts[1::2], strict=True)]
    rows = [text.replace(rng.choice(text.split()), "zebra", 1) for text in texts[:20]]
    for row in translate([*rows, "Nothing alike"], {text: text.upper() for text in texts}):
        similarity, best = max((fuzz.ratio(row["text"].lower(), x.lower()), x) for x in texts)
        expected = (best, best.upper(), int(similarity)) if similarity >= 75 else (None,) * 3
        assert (row["near_source"], row["near_target"], row["near_similarity"]) == expected


def test_a_chat_model_is_shown_the_near_match(chat_model, monkeypatch):
    engine, seen = beamkit.load(chat_model[0]), []
    run = engine.run
    monkeypatch.setattr(engine, "run", lambda all: run(seen.append(r.prompt) or r for r in all))
    beamkit.translate(["The door is shut."], "en", "de", model=engine, memory=PAIRS, max_tokens=1)
    prompt = engine.info.decode(list(seen[0]))
    places = [prompt.index(x) for x in ("door is open.", "Tür ist offen.", "door is shut.")]
    assert places == sorted(places)


def correct(name, number, text):
    """As a person would, in an editor or a spreadsheet."""
    if name.endswith(".xlsx"):
        book = openpyxl.load_workbook(name)
        book.active.cell(number + 2, 3).value = text
        return book.save(name)
    if name.endswith(".tmx"):
        tree = etree.parse(name)
        tree.findall(".//tu")[number].findall(".//seg")[1].text = text
        return tree.write(name, encoding="utf-8", xml_declaration=True)
    if name.endswith(".csv"):
        rows = list(csv.reader(Path(name).read_text().splitlines(keepends=True)))
        rows[number + 1][2] = text
        with Path(name).open("w", newline="") as file:
            return csv.writer(file, delimiter=";").writerows(rows)
    rows = commands.read_jsonl(name)
    rows[number]["prediction"] = text
    commands.write_lines(name, map(json.dumps, rows))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx", "a.tmx"])
def test_the_next_edition_costs_only_what_changed(translate, engine, asked, name):
    texts = list(dict.fromkeys(commands.random_rows(20, most_sentences=1)))
    rows = [{"id": f"key_{at}", "en": text} for at, text in enumerate(texts)]
    first = translate(rows, output=name)
    correct(name, 3, "Von Hand")
    asked.clear()
    rows[7]["en"] = "A wholly new line."
    second = translate(rows, name, stats="stats.json")
    assert asked == {tuple(engine.info.encode("A wholly new line."))}
    assert second[3]["prediction"] == "Von Hand"
    assert json.loads(Path("stats.json").read_text())["reused_rows"] == len(rows) - 1
    for at in {*range(len(rows))} - {3, 7}:  # a row that was flagged is no better for being reused
        assert all(first[at][name] == second[at][name] for name in ("prediction", "flags"))
    assert any(column(first, "flags"))


def test_which_translation_wins(translate):
    machine = {"text": "Open", "prediction": "Auf", "nbest": [{"text": "Auf"}], "error": None}
    results = saved("r.jsonl", json.dumps(machine))
    old, new = saved("old.tsv", "Open\tOffen"), saved("new.tsv", "Open\tÖffnen")
    both = saved("both.tsv", "Open\tOffen\nOpen\tÖffnen\nOpen\tOffen")
    added = saved("c.csv", "text,prediction,error,flags,Correction\nOpen,a,,pieced,Los\nOpen,b,,,")
    for files, prediction, flags in [
        ([old, new], "Öffnen", []),
        ([old, results], "Offen", []),
        ([both], "Offen", ["several_matches"]),
        ([added], "Los", []),
    ]:
        (row,) = translate(["Open"], files)
        assert (row["prediction"], row["flags"]) == (prediction, flags)


def test_flags_are_checked_again_where_a_person_may_have_mended_the_text(translate):
    rows = ["Take 5,Nimm 5,,numbers_changed", "Go 5,Geh 6,,numbers_changed", "Hi %s,Hallo,,"]
    memory = saved("a.csv", "\n".join(["text,prediction,error,flags", *rows]))
    found = translate(["Take 5", "Go 5", "Hi %s"], memory)
    assert column(found, "flags") == [[], ["numbers_changed"], ["lost_placeholder"]]


def test_tmx_holds_any_text(translate):
    texts = ['a <b>&amp;</b> "c"\r\n\tand d ', "bell \x07 ]]> \x0b it", "Take the bus"]
    memory = {text: f"Ü{text}" for text in texts}
    translate([*texts, None], memory, output="out.tmx")
    root = etree.parse("out.tmx").getroot()
    assert (root.get("version"), root[0].get("srclang"), len(root[1])) == ("1.4", "en", 4)
    assert [x.text for x in root[1][0].iter("seg")] == [texts[0], memory[texts[0]]]
    assert column(translate(texts, "out.tmx")) == list(memory.values())


def test_a_near_match_stays_text_in_a_spreadsheet(translate):
    for name in ("out.csv", "out.xlsx"):
        translate(["=Take the buses"], PAIRS, output=name)
    assert (
        next(csv.DictReader(Path("out.csv").read_text().splitlines()))["near_target"]
        == "'=Nimm den Bus"
    )
    assert "f" not in {cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active[2]}


def test_a_document_and_a_memory_for_each_language(chat_model):
    saved("app.pot", 'msgid "Take 7 buses"\nmsgstr ""\n')
    saved("de.tsv", "Take 2 buses\tNimm 2 Busse"), saved("fr.tsv", "Take 2 buses\tPrends 2 bus")
    commands.beamkit(
        *("translate", "app.pot", *commands.EN_DE, "--to", "fr", "-o", "{target}.po"),
        *("--memory", "{target}.tsv", "--model", chat_model[0]),
    )
    assert [polib.pofile(f"{x}.po")[0].msgstr for x in ("de", "fr")] == [
        "Nimm 7 Busse",
        "Prends 7 bus",
    ]


def test_results_in_python_and_of_several_columns(translate, engine):
    rows, options = [{"title": "Go on", "body": "Take the bus"}], {"column": ["title", "body"]}
    first = beamkit.translate(rows, "en", "de", model=engine, max_tokens=3, **options)
    (second,) = translate(rows, first, **options)
    for name in rows[0]:
        assert second[f"{name}_origin"] == "memory"
        assert second[f"{name}_prediction"] == first[0][f"{name}_prediction"]


def test_a_large_memory_is_indexed_once(translate, monkeypatch, tmp_path):
    monkeypatch.setenv("BEAMKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(indexing, "_LEAST_CACHED_BYTES", 0)
    built, build = [], indexing._built
    monkeypatch.setattr(indexing, "_built", lambda *given: built.append(1) or build(*given))
    name = saved("m.tsv", "Open\tOffen\nTake 2\tNimm 2")
    for _ in range(2):
        rows = translate(["Open", "Take 3", "Take 2!"], name)
        assert column(rows)[:2] == ["Offen", "Nimm 3"] and rows[2]["near_target"] == "Nimm 2"
    assert len(built) == 1
    state = Path(name).stat()
    saved(name, "Open\tAuf!!\nTake 2\tNimm 2")
    os.utime(name, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert column(translate(["Open"], name)) == ["Auf!!"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("m.tmx", TMX.format("UTF-8").replace("de", "nl").replace("DE", "NL"), "no unit in both"),
        ("m.tmx", TMX.format("UTF-8")[:300], "not valid XML"),
        ("m.tmx", "<html/>", "not TMX"),
        ("m.csv", "en,fr\nOpen,Ouvrir", "does not name both"),
        ("m.csv", "a,b,c\nd,e,f", "more than two columns"),
        ("m.txt", "Only one side", "has no translations"),
        ("m.po", '#, fuzzy\nmsgid "a"\nmsgstr "b"', "has no translations"),
        ("m.csv", "id,prediction,error\n1,Offen,", "not the texts"),
        ("m.jsonl", '{"text": "a", "prediction": "b", "target_language": "?"}', "m.jsonl, target_"),
        ("m.yaml", "a: b", "only one language"),
        ("m.jsonl", '{"text": "a", "prediction": "b", "target_language": "fr"}', "into French"),
        ("m.jsonl", '{"text": "a", "prediction": "b", "x_prediction": "c"}', "several results"),
    ],
)
def test_a_memory_that_cannot_be_used_is_refused(translate, name, data, message):
    with pytest.raises((beamkit.DataError, beamkit.UsageError), match=message):
        translate(["Open"], saved(name, data))


def test_an_entity_is_not_expanded(translate):
    secret = Path(saved("secret.txt", "hidden")).resolve()
    text = TMX.format("UTF-8").replace("offen.", "&x;")
    text = text.replace('SYSTEM "tmx14.dtd"', f'[<!ENTITY x SYSTEM "{secret}">]')
    assert column(translate(["The door is open."], saved("m.tmx", text))) == ["Die Tür ist &x;"]


def test_the_memory_is_never_written_over_and_tmx_is_for_translations(translate, chat_model):
    with pytest.raises(beamkit.UsageError, match="would replace"):
        translate(["Open"], saved("m.tsv", "Open\tOffen"), output="m.tsv")
    with pytest.raises(beamkit.UsageError, match="only beamkit translate"):
        beamkit.generate(["Open"], model=chat_model[0], output="out.tmx")
