"""With --no-split, t5-small's translations of WMT14 must be those of transformers.

python eval/jobs/unsplit.py DATA
"""

import sys
from pathlib import Path

import sacrebleu
import transformers

import beamkit

MODEL, ROWS, BATCH = "google-t5/t5-small", 200, 10


def theirs(texts: list[str]) -> dict[str, str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    found, ordered = {}, sorted(texts, key=len)
    for start in range(0, len(ordered), BATCH):
        batch = ordered[start : start + BATCH]
        prompts = [f"translate English to German: {text}" for text in batch]
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        ids = model.generate(**inputs, num_beams=4, early_stopping=True, max_new_tokens=200)
        found.update(zip(batch, tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True))
    return found


if __name__ == "__main__":
    texts, references = (
        (Path(sys.argv[1]) / "wmt14" / f"newstest2014.{side}").read_text().split("\n")[:ROWS]
        for side in ("en", "de")
    )
    params = beamkit.BeamParams(beam_width=4, length_penalty=1, early_stopping=True, max_tokens=200)
    result = beamkit.translate(texts, "en", "de", model=MODEL, params=params, split=False)
    ours = list(result["prediction"])
    print(f"BLEU {sacrebleu.corpus_bleu(ours, [references]).score:.2f}", flush=True)
    print(
        "Flags:", {at + 1: flags for at, flags in enumerate(result["flags"]) if flags}, flush=True
    )
    expected = theirs(texts)
    same = sum(expected[text] == one for text, one in zip(texts, ours, strict=True))
    print(f"{same} of {ROWS} equal transformers'.")
