"""Whether a translation has dropped its source's negation, which turns the meaning round."""

import functools
import re
from typing import NamedTuple


class _Words(NamedTuple):
    """Those that are `certain` negate. A `possible` one may carry another language's `not`."""

    certain: str
    possible: str


_WORDS = {
    "en": _Words(
        r"n['’]t\b|\b(?:not(?! (?:only|just|until|least|to mention)\b)|cannot|never|neither"
        r"|no(?:body|thing|where)|no(?![-.]| (?:doubt|matter)\b)"
        r"|(?<!['\"=:-])none|dis(?:agree|approv|like|obey|allow)\w*"
        r"|un(?:able|likely|safe|available|willing|aware|necessary|happy|true|fair)"
        r"|impossible|illegal|invalid|incorrect)\b",
        r"n['’]t\b|less\b|free\b|\b(?:no[rt]?\b|non|nobody|nothing|nowhere|cannot|never|neither"
        r"|without|hardly|barely|scarcely|little|few|only|yet|still|un(?!der|i[otv])|dis|mis|anti"
        r"|i(?:ll|mp|rr)|in[acdefstv]|fail|lack|refus|den[iy]|reject|avoid|stop|prevent|ban|forbid"
        r"|prohibit|against|wrong|false|rather|instead|far from|out of|zero)",
    ),
    "de": _Words(
        r"\b(?:(?<!\bnoch )nicht(?! (?:nur|zuletzt|selten)\b)|nichts|kein(?:e[mnrs]?)?|nie(?:mals)?"
        r"|niemand\w*|nirgend\w+|weder|un(?:möglich|gültig|zulässig|wahrscheinlich)\w*)\b",
        r"\wlos(?:e[mnrs]?)?\b|frei\b|\b(?:nicht|kein|nie\b|niem|nirgend|nein|weder|ohne|kaum|nur\b"
        r"|erst\b|un(?!d\b|s\b|ser|ter)|miss|wider|(?:da)?gegen|ander|verschieden|verb[oi]|verweig"
        r"|fehl|falsch|illegal|ab\b|ab(?:ge)?lehn|lehn|(?:an)?statt|wenig|au(?:ß|ss)er|null)",
    ),
}


@functools.cache
def _patterns(language: str) -> list[re.Pattern[str]]:
    """The certain and the possible, or none."""
    return [re.compile(one, re.IGNORECASE) for one in _WORDS.get(language.partition("-")[0], ())]


def is_negated(text: str, source: str, target: str) -> bool:
    """False too where either language's words are not known."""
    ours = _patterns(target) and _patterns(source)
    return bool(ours and ours[0].search(text))


def may_be_negated(text: str, language: str) -> bool:
    own = _patterns(language)
    return not own or bool(own[1].search(text))
