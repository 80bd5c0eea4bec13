"""How many of people's own translations the checks would flag.

python eval/trust/false_alarms.py DATA
"""

import sys
from collections import Counter
from pathlib import Path

from beamkit.text.checks import Checks
from beamkit.text.spans import find_spans

SETS = {
    "wmt14": ("newstest2014.en", "newstest2014.de"),
    "ntrex": ("newstest2019-src.eng.txt", "newstest2019-ref.deu.txt"),
}


def flags(text: str, translation: str, languages: tuple[str, str]) -> list[str]:
    checks = Checks(text, find_spans(text), (), *languages)
    return checks.faults(translation) + ["copied"] * checks.is_copy(translation)


if __name__ == "__main__":
    for name, files in SETS.items():
        sides = [Path(sys.argv[1], name, one).read_text().rstrip("\n").split("\n") for one in files]
        for step in (1, -1):
            languages = ("en", "de")[::step]
            found = [flags(*pair, languages) for pair in zip(*sides[::step], strict=True)]
            counts = dict(Counter(flag for own in found for flag in own))
            share = sum(map(bool, found)) / len(found)
            print(name, "-".join(languages), f"{share:.1%} of {len(found)}", counts)
