"""Scoring WMT14 pairs, beside transformers and CTranslate2: python -m eval.rescoring.speed DATA.

Each is timed from texts to log-probabilities, in CPU seconds, without loading.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import torch
import transformers

import beamkit
from eval.benchmark.contenders import CORES, keep_freed_memory

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "


def wmt14_pairs(data, rows):
    sides = (data / "wmt14" / f"newstest2014.{side}" for side in ("en", "de"))
    return list(zip(*(side.read_text("utf-8").split("\n")[:rows] for side in sides), strict=True))


def with_beamkit(dtype):
    engine = beamkit.load(MODEL, "embedded", device="cpu", dtype=dtype)

    def score(pairs):
        rows = [{"en": en, "de": de} for en, de in pairs]
        found = beamkit.rescore(rows, model=engine, template=PREFIX + "{text}", target_column="de")
        return [nbest[0]["token_logprobs"] for nbest in found["nbest"]]

    return score


def with_transformers(batch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=torch.float32)

    @torch.inference_mode()
    def score(pairs):
        sources = tokenizer([PREFIX + en for en, _ in pairs]).input_ids
        targets = tokenizer([de for _, de in pairs]).input_ids
        order = sorted(range(len(pairs)), key=lambda at: -len(sources[at]) - len(targets[at]))
        found = {}
        for start in range(0, len(order), batch):
            part = order[start : start + batch]
            source, target = (
                tokenizer.pad({"input_ids": [side[at] for at in part]}, return_tensors="pt")
                for side in (sources, targets)
            )
            shifted = model.prepare_decoder_input_ids_from_labels(target.input_ids)
            logits = model(**source, decoder_input_ids=shifted, use_cache=False).logits
            own = logits.log_softmax(2).gather(2, target.input_ids[..., None])[..., 0].tolist()
            found |= {at: row[: len(targets[at])] for at, row in zip(part, own, strict=True)}
        return [found[at] for at in range(len(pairs))]

    return score


def with_ctranslate2(batch):
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(MODEL).convert(folder, force=True)
        model = ctranslate2.Translator(
            folder, compute_type="float32", inter_threads=CORES, intra_threads=1
        )

    def score(pairs):
        sources = [[*tokenizer.tokenize(PREFIX + en), "</s>"] for en, _ in pairs]
        targets = [tokenizer.tokenize(de) for _, de in pairs]
        return [one.log_probs for one in model.score_batch(sources, targets, max_batch_size=batch)]

    return score


CONTENDERS = {
    "transformers": with_transformers,
    "beamkit": with_beamkit,
    "ctranslate2": with_ctranslate2,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--batch", type=int, nargs="+", default=[16], help="the peers'")
    parser.add_argument("--dtype", nargs="+", default=["float32"], help="beamkit's")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    arguments = parser.parse_args()
    os.environ.setdefault("CT2_USE_EXPERIMENTAL_PACKED_GEMM", "1")
    keep_freed_memory()
    pairs, first = wmt14_pairs(arguments.data, arguments.rows), None
    for name in arguments.only:
        for setting in arguments.dtype if name == "beamkit" else arguments.batch:
            (score := CONTENDERS[name](setting))(pairs[:4])
            started = time.process_time()
            found = score(pairs)
            seconds, first = time.process_time() - started, first or found
            gaps = [torch.tensor(a) - torch.tensor(b) for a, b in zip(found, first, strict=True)]
            token, text = max(gap.abs().max() for gap in gaps), max(gap.sum().abs() for gap in gaps)
            print(
                f"{name}, {setting}: {seconds:.1f} s. Largest gap to the first: "
                f"{token:.1e} for a token, {text:.1e} for a text.",
                flush=True,
            )


if __name__ == "__main__":
    main()
