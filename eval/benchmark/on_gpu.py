"""Parity and speed on a GPU, with random weights at real sizes. It downloads nothing.

    python -m eval.benchmark.on_gpu [--small] [--device DEVICE]

The GPT-J part needs about 60 GB. `--small` shrinks the models, to try the script anywhere. Random
weights seldom end a text, so both contenders are held to the same number of tokens.
"""

import argparse
import random
import statistics
import tempfile
import warnings

import torch
import transformers

import beamkit
from beamkit.backends.loading import convert
from beamkit.diagnostics.bench import clock
from beamkit.engines.embedded.admission import ticket_for
from beamkit.engines.embedded.engine import EmbeddedEngine
from beamkit.engines.options import EngineOptions
from beamkit.kernels.registry import kernels_for
from beamkit.models.info import ModelInfo, generation_settings
from tests.support.models import FAMILIES, auto_class, tiny_model
from tests.support.parity import assert_parity, random_cases

MARIAN = {
    "vocab_size": 58101,
    "d_model": 512,
    **{f"{side}_layers": 6 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 8 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 2048 for side in ("encoder", "decoder")},
    "pad_token_id": 58100,
    "decoder_start_token_id": 58100,
}
SMALL_GPTJ = {"n_embd": 256, "n_layer": 2, "n_head": 4}


def parity(device, count):
    for kernel in kernels_for(device):
        kernel.check(device)
        print(f"The {kernel.name} kernel equals its reference")
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            model = tiny_model(family, folder)
            engine = beamkit.load(folder, "embedded", device=device, dtype="float32", max_rows=32)
            assert_parity(engine, model, random_cases(model, family, count))
    print(f"{len(FAMILIES)} families equal transformers in float32, {count} searches each")


def timed(device, work, repeats=3):
    seconds = []
    for _ in range(repeats):
        started = clock(device)
        work()
        seconds.append(clock(device) - started)
    return statistics.median(seconds)


def transformers_seconds(model, prompts, tokens, batches):
    """At the best of the batch sizes that fit."""
    ordered, best = sorted(prompts, key=len), {}
    side = "right" if model.config.is_encoder_decoder else "left"

    def decode(batch, rows):
        for start in range(0, len(rows), batch):
            part = [torch.tensor(prompt) for prompt in rows[start : start + batch]]
            ids = torch.nn.utils.rnn.pad_sequence(part, True, 0, side).to(model.device)
            lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
            model.generate(ids, attention_mask=ids > 0, num_beams=4, pad_token_id=0, **lengths)

    decode(1, ordered[:1])
    for batch in batches:
        try:
            best[batch] = timed(model.device, lambda size=batch: decode(size, ordered), 1)
        except torch.OutOfMemoryError:
            break
    batch = min(best, key=best.get)
    return timed(model.device, lambda: decode(batch, ordered)), batch


def step_seconds(engine, prompts, params):
    batch = engine.new_batch()
    for index, prompt in enumerate(prompts):
        batch.add(ticket_for(engine.info, beamkit.Request(index, prompt, params)))
    timed(engine.device, batch.step, 6)  # the prefill, and the capture of a graph
    return timed(engine.device, batch.step, 7)


def compare(name, config, device, lengths, tokens, batches, step_requests):
    dtype, rng = torch.float32 if device.type == "cpu" else torch.float16, random.Random(0)
    with device:
        model = auto_class(config).from_config(config, dtype=dtype).eval()
    prompts = [rng.choices(range(3, 50000), k=length) for length in lengths]
    theirs, batch = transformers_seconds(model, prompts, tokens, batches)

    info = ModelInfo(name, config, generation_settings(model.generation_config), None)
    decoder = convert(model)
    torch.cuda.empty_cache()
    engine = EmbeddedEngine(info, decoder, device, dtype, EngineOptions())
    settings = {"beam_width": 4, "min_tokens": tokens, "max_tokens": tokens}
    params = beamkit.BeamParams(**settings)
    assert not any(result.error for result in engine.beam_search(prompts, params))
    ours = timed(device, lambda: engine.beam_search(prompts, params))
    print(
        f"{name}: {ours:.2f} s; transformers {theirs:.2f} s at batch {batch}: {theirs / ours:.1f}x"
    )

    sampling = beamkit.BeamParams(**settings, strategy=beamkit.Sampling())
    beam, drawn = (step_seconds(engine, prompts[:step_requests], own) for own in (params, sampling))
    print(f"  a step: {beam * 1e3:.1f} ms; sampling {drawn * 1e3:.1f} ms: {beam / drawn:.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    device, small, rng = torch.device(arguments.device), arguments.small, random.Random(0)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("always", "CUDA graphs are off|The .* kernel failed")
    parity(device, 2 if small else 20)

    layers = {"encoder_layers": 1, "decoder_layers": 1} if small else {}
    sentences = [rng.randint(8, 60) for _ in range(4 if small else 2048)]
    marian = transformers.MarianConfig(**MARIAN | layers)
    compare("Marian", marian, device, sentences, 16 if small else 32, (128, 512), 256)
    # MLPerf's prompts have about 900 tokens and at most 1,919; its summaries about 70.
    articles = [min(1919, int(rng.lognormvariate(6.7, 0.45))) for _ in range(2 if small else 32)]
    gptj = transformers.GPTJConfig(**SMALL_GPTJ if small else {})
    compare("GPT-J", gptj, device, articles, 16 if small else 70, (2, 4, 8), 8)


if __name__ == "__main__":
    main()
