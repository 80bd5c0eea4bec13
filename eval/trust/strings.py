"""How many real interface strings come out broken, by a checker that shares no code with beamkit.

python eval/trust/strings.py DATA
"""

import json
import math
import re
import statistics
import sys
from collections import Counter
from pathlib import Path

import polib
import sacrebleu
from lxml import etree

import beamkit
from beamkit.tasks.translate.estimate import UNSURE_BELOW, estimate

MODEL = "google-t5/t5-small"
KEPT = re.compile(
    r"`[^`]+`|https?://[^\s)]*[^\s).,]|</?[a-z][^<>]*>|&\w+;|\\.|\n|\t|\*\*|\]\("
    r"|%(?:\(\w+\)|\d\$)?[\d.]*[sdrif@]|\{\w*(?:[!:][^{}\s]*|, number[^{}]*)?\}"
    r"|\{\w+, (?:plural|select)"
)


def pairs(folder: Path) -> dict[str, str]:
    """Each English string that a person has translated."""
    found = {}
    for name in ("django-admin.de.po", "sphinx.de.po"):
        for entry in polib.pofile(str(folder / name)).translated_entries():
            found[entry.msgid] = entry.msgstr or entry.msgstr_plural[0]
    for unit in etree.parse(folder / "focus-ios.de.xliff").iter("{*}trans-unit"):
        found[unit.findtext("{*}source")] = unit.findtext("{*}target")
    ours, theirs = (json.loads((folder / f"lighthouse.{x}.json").read_text()) for x in ("en", "de"))
    found |= {ours[key]["message"]: one["message"] for key, one in theirs.items() if key in ours}
    return {text: translation for text, translation in found.items() if text and translation}


def _numbers(text: str) -> Counter[str]:
    words = re.sub(r"\b\d(st|nd|rd|th)\b", " ", text)  # a third party has no digit in German
    digits = re.findall(r"\d+(?:[.,]\d+|\s\d{3}\b)*", KEPT.sub(" ", words))
    return Counter(re.sub(r"\D", "", one) for one in digits)


def is_broken(text: str, translation: str) -> bool:
    """A placeholder, escape or tag is lost or added, a number is lost, or braces do not pair."""
    ours, theirs = (
        Counter([*KEPT.findall(x), *re.findall("[{}]", x)]) for x in (text, translation)
    )
    return ours != theirs or bool(_numbers(text) - _numbers(translation))


def print_estimates(rows: list[dict], known: dict[str, str]) -> None:
    chrf, confidences, estimates = [], [], []
    for row in rows:
        if logprobs := row["nbest"][0]["token_logprobs"]:
            chrf.append(sacrebleu.sentence_chrf(row["prediction"], [known[row["text"]]]).score)
            confidences.append(math.exp(statistics.mean(logprobs)))
            estimates.append(estimate(row["text"], row["prediction"], logprobs))
    for name, values in (("Confidence", confidences), ("The estimate", estimates)):
        print(f"{name} correlates {statistics.correlation(values, chrf):.2f} with chrF")
    print(f"{statistics.mean(one < UNSURE_BELOW for one in estimates):.0%} are unsure")


def main(data: Path) -> list[dict]:
    known = pairs(data / "documents")
    rows = beamkit.translate(list(known), "en", "de", model=MODEL).to_list()
    broken = [row for row in rows if is_broken(row["text"], row["prediction"] or "")]
    for row in broken:
        print(row["flags"], repr(row["text"]), repr(row["prediction"]), sep="\n  ")
    chrf = sacrebleu.corpus_chrf([row["prediction"] or "" for row in rows], [list(known.values())])
    flagged = sum(bool(row["flags"] or row["error"]) for row in broken)
    print(f"{len(rows)} strings, {len(broken)} broken, {flagged} of those flagged; {chrf}")
    print_estimates([row for row in rows if row["nbest"]], known)
    print(Counter(flag for row in rows for flag in row["flags"]))
    return rows


if __name__ == "__main__":
    main(Path(sys.argv[1]))
