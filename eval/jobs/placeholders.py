"""How many rows keep their placeholders and get their glossary terms, on t5-small.

    python eval/jobs/placeholders.py DATA

DATA has wmt14/newstest2014.en. Spans are put into its sentences, and into model-written interface
strings, at seeded random places; the check is a plain count of each span in the translation.
"""

import random
import re
import sys
from collections import Counter
from pathlib import Path

import beamkit

ROWS = 200
VALUES = [
    *("{name}", "{0}", "{}", "{{user}}", "${total}", "%s", "%d", "%1$s", "%(count)d", "%.2f", "%@"),
    *("https://example.com/a?b=1&c=2", "www.example.org", "help@example.com", "&nbsp;", "$HOME"),
    *("`git push`", '<img src="a.png"/>', "<br>", "鸡", "₹5", "🙂", "👩‍🎨", "Москва", "½"),
]
PAIRS = [
    ("<b>", "</b>"),
    ("<em>", "</em>"),
    ('<a href="https://example.com/x">', "</a>"),
    ("<0>", "</0>"),
    ("[", "](https://example.com/docs)"),
]
INTERFACE = [
    "Pay @ by @.",
    "Welcome back, @!",
    "@ sent you @ new messages.",
    "Your order @ will arrive on @.",
    "Could not open @: @",
    "Delete @ files from @?",
    "Step @ of @",
    "Read the terms at @ before you sign.",
    "@ and @ others liked your photo.",
    "The password for @ expires in @ days. Change it now.",
]
GLOSSARY = {
    "government": "Staatsführung",
    "police": "Ordnungshüter",
    "city": "Großstadt",
    "road": "Fahrweg",
    "people": "Leute",
    "company": "Betrieb",
    "year": "Kalenderjahr",
    "United States": "Vereinigte Staaten",
    "oil": "Öl",
    "doctors": "Ärzteschaft",
}


def with_spans(rng: random.Random, sentences: list[str], interface: bool) -> tuple[str, list[str]]:
    if interface:
        first, *rest = rng.choice(INTERFACE).split("@")
        spans = rng.sample(VALUES, len(rest))
        words = (first + "".join(a + b for a, b in zip(spans, rest, strict=True))).split(" ")
    else:
        words, spans = rng.choice(sentences).split(), rng.sample(VALUES, rng.randint(1, 3))
        for span in spans:
            words.insert(rng.randrange(len(words)), span)
    if plain := [at for at, word in enumerate(words) if word.isalpha() and rng.random() < 0.2]:
        opening, closing = rng.choice(PAIRS)
        words[plain[0]] = opening + words[plain[0]] + closing
        spans += [opening, closing]
    return " ".join(words), spans


def main(data: Path) -> None:
    rng = random.Random(0)
    lines = (data / "wmt14" / "newstest2014.en").read_text().splitlines()
    sentences = [line for line in lines if 5 <= len(line.split()) <= 22]
    rows = [with_spans(rng, sentences, interface=number % 2 == 0) for number in range(ROWS)]
    engine = beamkit.load("google-t5/t5-small")

    result = beamkit.translate([text for text, _ in rows], "en", "de", model=engine)
    kept = 0
    for (text, spans), row in zip(rows, result, strict=True):
        if all((row["prediction"] or "").count(span) == text.count(span) for span in spans):
            kept += 1
        else:
            print(f"Lost: {text!r} -> {row['prediction']!r} {row['flags']}")
    print(f"Placeholders: {kept} of {ROWS} rows intact.", dict(flag_counts(result)))

    def terms(text: str) -> list[str]:
        return [GLOSSARY[term] for term in GLOSSARY if re.search(rf"(?i)\b{term}\b", text)]

    texts = rng.sample([text for text in sentences if terms(text)], 100)
    result = beamkit.translate(texts, "en", "de", model=engine, glossary=GLOSSARY)
    met = sum(all(term in row["prediction"] for term in terms(row["text"])) for row in result)
    print(f"Glossary: {met} of {len(texts)} rows have every term.", dict(flag_counts(result)))


def flag_counts(result) -> Counter:
    return Counter(flag for flags in result["flags"] for flag in flags)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
