"""Faults that t5-small makes when it is left to itself, each with its right value."""

import re

import pytest

import beamkit

# A source, and a pattern that its whole translation must match.
RIGHT = {
    "DO NOT DRINK THE WATER": "TRINKEN SIE NICHT DAS WASSER",
    "KEEP THIS DOOR CLOSED AT ALL TIMES": "HALTEN SIE DIESE TÜR ZU JEDER ZEIT GESCHLOSSEN",
    "WET FLOOR, WALK SLOWLY": "NASS.*LANGSAM.*",
    "```\nwhile true:\n    print(name)\n```": r"```\nwhile true:\n    print\(name\)\n```",
    "<pre>if it is open:\n  close it</pre>": "<pre>if it is open:\n  close it</pre>",
    'We like <span class="notranslate">The Green House</span> very much.': ".*>The Green House<.*",
    'Ask for <span translate="no">Blue Door</span> at the desk.': r"\w.* <span[^>]*>Blue Door<.*",
    "The :field must be before :date.": r"\w+ :field muss .*:date\b.*",
    "Hello [[name]], you have [count] items.": r"Hallo \[\[name\]\].* \[count\] .*",
    "Order 100100100 shipped in 11 boxes.": r"\D*100100100\D*11\D*",
    "Population 8,008,008 (2020), area 1,111.11 km2": r"\D*8.008.008 \(2020\)\D*1.111,11 km2",
    "Reserves rose by USD $2.417 billion to USD $611.308 billion.": r".* 2,417 Mil.* 611,308 Mil.*",
    "We sold seventy-eight chairs and ninety-six tables.": ".*(96|sechsundneunzig) Tische.",
    "He is 6 feet tall and weighs 180 pounds.": ".* 6 Fuß .* 180 Pfund.",
    "The field is 100 yards long.": "Das Feld ist 100 Yards lang.",
    "Flight 4471 leaves at 12:15 a.m. from gate 22.": r"\D*4471\D*0:15 Uhr\D*22.",
    "You\\'re out of space on this device": "Sie [^\\\\]*Gerät[^\\\\]*",
    'Tap \\"Add to list\\" to keep it': r'[^"]*\\"[^"]*Liste[^"]*\\"[^"]*',
    "Move the entry do&wn": r"[^&]*&\w[^&]* unten",
    "Save _As a new file": "Speichern _als neue Datei",
    "Welcome back, <%= user %>!": ".*illkommen.* <%= user %>!",
    "Press <kbd>Enter</kbd> to go on.": "Drücken Sie <kbd>Enter</kbd>.*",
    "{\\an8}Where are you going?\\NI am going home.": r"\{\\an8\}Wohin .*\?\\NIch .* Hause.",
    "We must leave\\Nbefore the night comes.": r"Wir müssen\\Nvor der Nacht abreisen.",
    "Name\tPrice\tQuantity in stock": "Name\tPreis\t[^\t]+",
    "Skip to main content": ".* zum Hauptinhalt",
    "Large JavaScript file is missing a source map": "Große JavaScript-Datei fehlt .*",
    "3rd party code can slow the page down.": "Dritt.*",
    "Water\tBread\tCheese": "Wasser\tBrot\tKäse",
    "Please send the form to our\noffice by the end of the week.": "Bitte .*\n.* Büro.",
    "I never thought that you would\ncome back to this town.": "Ich [^.]*\n[^.]* würden.",
}


@pytest.fixture(scope="module")
def engine():
    return beamkit.load("google-t5/t5-small")


def translate(engine, rows, **options):
    return beamkit.translate(rows, "en", "de", model=engine, **options).to_list()


@pytest.fixture(scope="module")
def results(engine):
    return {row["text"]: row for row in translate(engine, list(RIGHT))}


@pytest.mark.parametrize("text", RIGHT)
def test_it_is_kept_right(results, text):
    assert re.fullmatch(RIGHT[text], results[text]["prediction"])
    assert results[text]["flags"] == ["copied"] * text.startswith("Name\t")


@pytest.mark.parametrize("options", [{"split": False}, {"protect": False}])
def test_what_is_not_mended_is_flagged(engine, options):
    (row,) = translate(engine, ["The field is 100 yards long."], **options)
    assert (row["prediction"], row["flags"]) == (
        "Das Feld ist 100 Meter lang.",
        ["numbers_changed"],
    )


def test_a_sentence_that_comes_back_unchanged_is_flagged(engine):
    (row,) = translate(engine, ["WET FLOOR, WALK SLOWLY"], split=False)
    assert (row["prediction"], row["flags"]) == (row["text"], ["copied"])


def test_a_reversed_meaning_is_flagged(engine):
    (row,) = translate(engine, ["I strongly disagree with this decision."])
    assert row["prediction"] == "Ich stimme dieser Entscheidung voll und ganz zu."
    assert row["flags"] == ["lost_negation"]


def test_a_term_that_opens_a_sentence_takes_its_capital(engine):
    glossary = {"open": "öffnen", "database": "Datenbank", "trash": "Papierkorb"}
    rows = translate(
        engine, ["Open the database.", "Trash is emptied every day."], glossary=glossary
    )
    assert rows[0]["prediction"] == "Öffnen Sie die Datenbank."
    assert "Papierkorb" in rows[1]["prediction"] and rows[1]["prediction"][0].isupper()


def test_a_users_own_patterns(engine):
    text = "We like the §green house§ very much."
    assert "green house" not in translate(engine, [text])[0]["prediction"]
    assert "§green house§" in translate(engine, [text], protect_pattern="§.*?§")[0]["prediction"]
    with pytest.raises(beamkit.UsageError, match="no regular expression"):
        translate(engine, [text], protect_pattern=["("])
