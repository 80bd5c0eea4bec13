import random

import pytest
from babel.numbers import format_decimal
from num2words import num2words

from beamkit.text.numbers import Numbers
from beamkit.text.quantities import quantity_reader


def is_kept(source, translation, languages="en de"):
    return Numbers(source, *languages.split()).are_kept(translation)


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        ("Order 100100100 in 11 boxes", "Auftrag 100100100 in elf Boxen", "100100100100 in 11"),
        ("8,008,008 people", "8 008 008 Leute", "8.008,008 Leute"),
        ("1,000 people", "tausend Leute, also 1000", "1,000 Leute"),
        ("1,111.11 km2", "1.111,11 km²", "1.111,12 km²"),
        ("$611.308 billion", "611,308 Mrd. Dollar", "61,308 Milliarden Dollar"),
        ("$2.417 billion", "2.417 Millionen Dollar", "2.417 Milliarden Dollar"),
        ("5 billion stars", "fünf Milliarden Sterne", "5 Billionen Sterne"),
        ("£2m to £3m", "2 bis 3 Millionen Pfund", "2 bis 3 Pfund"),
        ("ninety-six tables", "sechsundneunzig Tische", "neunzig Tische"),
        ("three hundred and twelve", "dreihundertzwölf", "dreihundertzwanzig"),
        ("a three-year plan", "ein Dreijahresplan", "ein Plan"),
        ("the two cars", "die beiden Autos", "die drei Autos"),
        ("6 feet tall", "1,83 Meter groß", "6 Meter groß"),
        ("100 yards", "100 Yards", "100 Meter"),
        ("250 mcg", "250 Mikrogramm", "250 mg"),
        ("2 to 4 inches", "5 bis 10 Zentimeter", "2 bis 4 Zentimeter"),
        ("two weeks", "14 Tage", "zwei Tage"),
        ("$5", "5 US-Dollar", "5 Euro"),
        ("at 12:15 a.m.", "um 0.15 Uhr", "um 12:15 Uhr"),
        ("at 5 p.m.", "um 5 Uhr nachmittags", "um 5 Uhr"),
        ("at 11pm", "um 23 Uhr", "um 11 Uhr morgens"),
        ("on 12/25/2020", "am 25. Dezember 2020", "am 25.11.2020"),
        ("the 3rd time in the 1990s", "das dritte Mal in den 90ern", "das vierte Mal in den 90ern"),
        ("it is -15 now", "es sind minus 15", "es sind 15"),
        ("agent 007", "Agent 007", "Agent 7"),
        ("room 12, floor 12", "Raum 12, Etage 12", "Raum 12, Etage 13"),
        ("version 2.5", "Version 2.5", "Version 2.5 von 2011"),
    ],
)
def test_a_value_may_be_written_another_way_but_not_changed(source, right, wrong):
    assert is_kept(source, right) and not is_kept(source, wrong)


@pytest.mark.parametrize(
    ("languages", "source", "right", "wrong"),
    [
        ("de en", "1.000 Leute um 17:30", "1,000 people at 5:30 p.m.", "1.000 people at 17:30"),
        ("en fr", "96 miles", "quatre-vingt-seize miles", "96 kilomètres"),
        ("en es", "3 billion", "3 mil millones", "3 billones"),
        ("en ru", "2.5 million", "2,5 млн", "2,5 млрд"),
        ("en zh", "1.5 million people", "150万人", "1.5万人"),
        ("en ja", "25 people", "二十五人", "二十人"),
        ("en ar", "25 people", "٢٥ شخصا", "٢٦ شخصا"),
        ("en hi", "1,234,567", "12,34,567", "12,34,568"),
        ("fr en", "un vélo neuf à 90 €", "a new bike at €90", "a new bike at $90"),
        ("en tlh", "42", "42", "43"),
    ],
)
def test_other_languages(languages, source, right, wrong):
    assert is_kept(source, right, languages) and not is_kept(source, wrong, languages)


@pytest.mark.parametrize("language", ["en", "de", "fr", "es", "ru", "nl", "pl"])
def test_numbers_are_read_as_other_libraries_write_them(language):
    rng, reader = random.Random(0), quantity_reader(language)
    for _ in range(150):
        number = rng.randrange(2, 10 ** rng.randint(1, 7))
        for text in (format_decimal(number, locale=language), num2words(number, lang=language)):
            found = reader.read(f"x {text.replace(', ', ' ')} x")
            assert [one.value for one in found] == [number], text


def test_any_text_can_be_read():
    rng = random.Random(0)
    bits = [*"0123456789.,:' -$%½²٢٫h", "am", "p.m.", "and", "two", "hundred", "million", "9" * 70]
    for _ in range(1500):
        text = "".join(rng.choices(bits, k=rng.randint(0, 9)))
        numbers = Numbers(text, "en", "en")
        assert numbers.are_kept(text), text
        Numbers(text, "en", "de").as_terms(numbers.changed(""), "1 Meter")
