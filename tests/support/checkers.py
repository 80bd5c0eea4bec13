"""Random constraints, and checkers for them that share no code with beamkit's."""

import json
import random
import re

import jsonschema
import lark

from beamkit import BeamParams, Constraints, DiverseGroups, FanOut, Sampling, VariableWidth

SCHEMA = {
    "type": "object",
    "properties": {"ok": {"type": "boolean"}, "size": {"enum": ["small", "large", 3]}},
    "required": ["ok", "size"],
    "additionalProperties": False,
    # A random model would spend all its tokens on white space.
    "x-guidance": {"whitespace_flexible": False},
}
GRAMMAR = """
start: term ("-" term)?
term: DIGIT | "(" DIGIT "*" DIGIT ")"
DIGIT: /[0-9]/
"""
REGEXES = [
    r"[0-9]{2,4}-[a-c]{1,3}",
    r"(yes|no|maybe)(, (red|blue)){0,2}",
    r"[a-z]{1,4}( [a-z]{1,4}){1,3}",
]
CHOICES = ["the market", "the museum", "the", "Garten", "Gate 4", "bus 17", "water", "Brücke"]
PHRASES = ["the market", "Garten", "bus 17", "new bridge"]
STRATEGIES = [
    None,
    None,
    DiverseGroups(2, 2.0),
    FanOut(),
    Sampling(5, top_k=30),
    VariableWidth(9, 3),
]


def random_constraints(rng):
    structure = rng.choice(
        [
            {},
            {},
            {"regex": rng.choice(REGEXES)},
            {"json_schema": SCHEMA},
            {"grammar": GRAMMAR},
            {"choices": rng.sample(CHOICES, 5)},
            {"choices": CHOICES, "regex": r"[a-z ]+"},
        ]
    )
    # Mostly single letters, because a random model writes little else that could be banned.
    bannable = ["small", "true", *"cdhipquvxyz"]
    words = {"banned_words": rng.sample(bannable, 9)} if rng.random() < 0.4 else {}
    if not structure:
        words["required_phrases"] = rng.sample(PHRASES, rng.randint(0, 2))
        words["stop"] = rng.sample(
            ["z", "k.", " w", "!", "ll"], rng.randint(0 if any(words.values()) else 1, 3)
        )
    return Constraints(**structure, **words)


def constrained_cases(seed, count, most=70):
    rng, cases = random.Random(seed), []
    for index in range(count):
        wanted = random_constraints(rng)
        params = BeamParams(
            beam_width=(width := rng.choice([2, 4, 6])),
            n_best=width,
            max_tokens=most if wanted.json_schema else min(most, 28),
            length_penalty=rng.choice([0.0, 1.0]),
            constraints=wanted,
            strategy=None if wanted.required_phrases else rng.choice(STRATEGIES),
        )
        cases.append((f"Row {index}: the city council", params))
    return cases


def assert_satisfied(wanted, hypothesis):
    text = hypothesis.text
    if wanted.structured:
        assert hypothesis.finish_reason == "stop"
    if wanted.choices is not None:
        assert text in wanted.choices
    if wanted.regex is not None:
        assert re.fullmatch(wanted.regex, text), text
    if wanted.json_schema is not None:
        jsonschema.validate(json.loads(text), json.loads(wanted.json_schema))
    if wanted.grammar is not None:
        assert lark.Lark(wanted.grammar).parse(text)
    for phrase in wanted.required_phrases:
        assert phrase in text, (phrase, text)
    for word in wanted.banned_words:
        assert not re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text), (word, text)
    for stop in wanted.stop:
        assert stop not in text
