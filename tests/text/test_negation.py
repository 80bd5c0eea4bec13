import pytest

from beamkit.text.checks import Checks
from beamkit.text.spans import find_spans


@pytest.mark.parametrize(
    ("pair", "text", "translation", "is_lost"),
    [
        ("en de", "Do not drink it.", "Trinken Sie es.", True),
        ("en de-CH", "It DOESN’T fit under us.", "Es passt unter uns und euch.", True),
        ("en de", "We are unable to pay.", "Wir können zahlen.", True),
        ("de en", "Er hat kein Geld.", "He has money.", True),
        ("en de", "Do not drink it.", "Trinken verboten.", False),
        ("en de", "It is not known.", "Es ist unbekannt.", False),
        ("en de", "It has no wires.", "Es ist kabellos.", False),
        ("en de", "Not only cats, No. 5 too", "Katzen und auch Nr. 5", False),
        ("en de", "Run `not x` now.", "Führe `not x` aus.", False),
        ("de en", "Das weiß niemand.", "That is unknown.", False),
        ("en fi", "Do not drink it.", "Älä juo sitä.", False),
    ],
)
def test_a_lost_negation(pair, text, translation, is_lost):
    checks = Checks(text, find_spans(text), (), *pair.split())
    assert checks.faults(translation) == ["lost_negation"] * is_lost
