"""The least that a script must do to translate a file with a peer. It prints its decoding time.

python -m eval.benchmark.on_gpu.peers PEER MODEL INPUT OUTPUT DEVICE DTYPE TOKENS SETTINGS...

Each of the settings is a batch size, and for CTranslate2 a comma and its number of workers.
"""

import sys
import time
from pathlib import Path


def with_ctranslate2(model, device, dtype, tokens, batch, workers):
    sys.modules.update(torch=None, transformers=None)  # its converters would import them
    import ctranslate2
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(f"{model}/source.spm")
    setup = {"compute_type": dtype, "inter_threads": workers}
    translator = ctranslate2.Translator(f"{model}-ctranslate2", device, **setup)
    search = {"beam_size": 4, "max_batch_size": batch, "min_decoding_length": tokens}

    def translate(lines):
        sources = pieces.encode(lines, out_type=str, add_eos=True)
        results = translator.translate_batch(sources, **search)
        return ["".join(one.hypotheses[0]).replace("▁", " ").strip() for one in results]

    return translate


def with_transformers(model, device, dtype, tokens, batch):
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(model, dtype=dtype).to(device)

    @torch.inference_mode()
    def translate(lines):
        order, found = sorted(range(len(lines)), key=lambda at: -len(lines[at])), {}
        for start in range(0, len(order), batch):
            part = order[start : start + batch]
            padded = tokenizer([lines[at] for at in part], padding=True, return_tensors="pt")
            ids = loaded.generate(**padded.to(device), min_new_tokens=tokens).tolist()
            texts = tokenizer.batch_decode(ids, skip_special_tokens=True)
            found.update(zip(part, texts, strict=True))
        return [found[at] for at in range(len(lines))]

    return translate


def main(peer, model, source, target, device, dtype, tokens, *settings):
    lines = Path(source).read_text("utf-8").splitlines()
    load = {"ctranslate2": with_ctranslate2, "transformers": with_transformers}[peer]
    for setting in settings:
        translate = load(model, device, dtype, int(tokens), *map(int, setting.split(",")))
        if len(settings) > 1:  # so that the first is at no disadvantage
            translate(lines[:64])
        started = time.perf_counter()
        Path(target).write_text("\n".join(translate(lines)) + "\n", "utf-8")
        print(time.perf_counter() - started, flush=True)
        del translate


if __name__ == "__main__":
    main(*sys.argv[1:])
