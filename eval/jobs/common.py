"""A tiny model with random weights, and rows for it. Run the scripts from the repository's root."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support import tokenizers

WORDS = " ".join(tokenizers.CORPUS[:12]).replace(".", "").replace(",", "").lower().split()


def make_model(folder: Path) -> str:
    from tests.support.models import tiny_model  # with torch, which scale.py must stay without

    tokenizer = tokenizers.marian(folder / "pieces")
    sizes = {"encoder_layers": 1, "decoder_layers": 1}
    tiny_model("marian", folder / "model", tokenizer, {"max_length": 6}, **sizes)
    return str(folder / "model")


def write_rows(path: Path, count: int, most_sentences: int) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        for _ in range(count):
            sentences = range(rng.randint(1, most_sentences))
            texts = (" ".join(rng.sample(WORDS, 4)).capitalize() + "." for _ in sentences)
            file.write(" ".join(texts) + "\n")


def translate(model: str, rows: Path, output: Path, *more: str) -> list[str]:
    pair = ["--from", "en", "--to", "de"]
    return ["translate", str(rows), *pair, "--model", model, "-o", str(output), "-q", *more]
