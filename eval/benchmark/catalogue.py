"""A search among a million choices at width 256.

python -m eval.benchmark.catalogue
"""

import random
import resource
import time

import beamkit

ADJECTIVES = (
    "Red",
    "Navy",
    "Light",
    "Steel",
    "Wooden",
    "Folding",
    "Small",
    "Heavy",
    "Round",
    "Flat",
)
NOUNS = (
    "chair",
    "table",
    "lamp",
    "kettle",
    "ladder",
    "shelf",
    "mirror",
    "basket",
    "bench",
    "clock",
)

rng = random.Random(0)
names = [f"{rng.choice(ADJECTIVES)} {rng.choice(NOUNS)} {number}" for number in range(10**6)]
engine = beamkit.load("HuggingFaceTB/SmolLM2-135M-Instruct", "embedded")
wanted = beamkit.Constraints(choices=names)
params = beamkit.BeamParams(beam_width=256, n_best=256, max_tokens=16, constraints=wanted)

started = time.perf_counter()
engine.check(params)
built = time.perf_counter()
(result,) = engine.beam_search("Something to boil water in:\n", params)
searched = time.perf_counter()
found = {one.text for one in result.hypotheses} & set(names)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"Trie {built - started:.1f} s, search {searched - built:.1f} s, peak {peak:.1f} GB")
print(f"{len(found)} distinct entries of the catalogue; the best is {result.hypotheses[0].text!r}")
