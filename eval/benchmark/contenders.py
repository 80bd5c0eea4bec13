"""Each contender loads a model and returns a function that decodes the inputs to token ids."""

import ctypes
import os
from collections import defaultdict
from pathlib import Path

import torch
import transformers

import beamkit

# Read once: CTranslate2 shares OpenMP with torch, and changes the count.
CORES = torch.get_num_threads()
CONVERTED = Path(__file__).parents[2] / "out" / "ctranslate2"


def ours(model, tokenizer, inputs, settings, **options):
    engine = beamkit.load(model, "embedded", device="cpu", **options)
    params, shared = beamkit.BeamParams(**settings), inputs.shared or [0] * len(inputs.prompts)
    pairs = enumerate(zip(inputs.prompts, shared, strict=True))
    requests = [beamkit.Request(index, prompt, params, head) for index, (prompt, head) in pairs]

    def decode():
        results = sorted(engine.run(requests), key=lambda result: result.id)
        return [result.hypotheses[0].token_ids for result in results]

    return decode


def with_transformers(model, tokenizer, inputs, settings, batch):
    loaded = transformers.AutoModelForSeq2SeqLM.from_pretrained(model, dtype=torch.float32)
    names = {
        "beam_width": "num_beams",
        "max_tokens": "max_new_tokens",
        "min_tokens": "min_new_tokens",
    }
    arguments = {names.get(name, name): value for name, value in settings.items()}

    count = len(inputs.prompts)

    @torch.inference_mode()
    def decode():
        order, found = sorted(range(count), key=lambda index: -len(inputs.prompts[index])), {}
        for start in range(0, count, batch):
            part = order[start : start + batch]
            padded = tokenizer.pad(
                {"input_ids": [inputs.prompts[index] for index in part]}, return_tensors="pt"
            )
            found.update(zip(part, loaded.generate(**padded, **arguments).tolist(), strict=True))
        return [found[index] for index in range(count)]

    return decode


def with_ctranslate2(model, tokenizer, inputs, settings, batch, workers, mkl, dtype):
    os.environ.update(CT2_USE_MKL=str(int(mkl)), CT2_USE_EXPERIMENTAL_PACKED_GEMM=str(int(mkl)))
    import ctranslate2

    folder = CONVERTED / model.replace("/", "--")
    if not (folder / "model.bin").exists():
        converter = ctranslate2.converters.TransformersConverter(model)
        converter.convert(str(folder), quantization="float32", force=True)
    workers = min(workers, CORES)
    setup = {"compute_type": dtype, "inter_threads": workers, "intra_threads": CORES // workers}
    prompts = [tokenizer.convert_ids_to_tokens(prompt) for prompt in inputs.prompts]
    search = {
        "beam_size": settings["beam_width"],
        "length_penalty": settings["length_penalty"],
        "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
        "max_batch_size": batch,
    }
    if inputs.shared is None:
        translator = ctranslate2.Translator(str(folder), **setup)
        search["max_decoding_length"] = settings["max_tokens"]
        search["min_decoding_length"] = settings.get("min_tokens", 0)
        if "forced_bos_token_id" in settings:
            opening = tokenizer.convert_ids_to_tokens([settings["forced_bos_token_id"]])
            search["target_prefix"] = [opening] * len(prompts)
        return lambda: [
            tokenizer.convert_tokens_to_ids(result.hypotheses[0])
            for result in translator.translate_batch(prompts, **search)
        ]

    generator, count = ctranslate2.Generator(str(folder), **setup), len(prompts)
    search |= {"max_length": settings["max_tokens"], "end_token": settings["eos_token_ids"]}
    search |= {"include_prompt_in_result": False, "return_end_token": True}

    def decode():
        """A schema goes as its static prompt, whose KV it computes once and keeps."""
        groups, pending = defaultdict(list), {}
        for index in range(count):
            groups[tuple(prompts[index][: inputs.shared[index]])].append(index)
        for head, members in groups.items():
            rests = [prompts[index][len(head) :] for index in members]
            started = generator.generate_batch(
                rests, static_prompt=list(head), asynchronous=True, **search
            )
            pending.update(zip(members, started, strict=True))
        return [pending[index].result().sequences_ids[0] for index in range(count)]

    return decode


def keep_freed_memory():
    """Have glibc reuse large blocks, since the peers reallocate their KV at every step."""
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for setting, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(setting, value)


def load(name, *arguments, heap=False, **options):
    """`name` is a contender, with anything after a hyphen."""
    if heap:
        keep_freed_memory()
    loader = {"beamkit": ours, "transformers": with_transformers, "ctranslate2": with_ctranslate2}
    return loader[name.partition("-")[0]](*arguments, **options)
