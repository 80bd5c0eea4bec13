"""The engine's rate at GPT-J's size, on MLPerf's lengths."""

import gc
import random
import statistics

import torch
import transformers

from beamkit import BeamParams
from beamkit.diagnostics.bench import clock
from beamkit.engines.embedded.startup import engine_of
from beamkit.engines.options import EngineOptions
from beamkit.kernels.fp8 import has_fp8

SAMPLES, REPEATS = 512, 3
# Random weights seldom end a text, so each is as long as MLPerf's summaries are on average.
PARAMS = BeamParams(beam_width=4, min_tokens=70, max_tokens=70, early_stopping=True)


def mlperf_prompts(count):
    """About 900 tokens on average, and at most 1,919."""
    rng = random.Random(0)
    lengths = [min(1919, int(rng.lognormvariate(6.7, 0.45))) for _ in range(count)]
    return [rng.choices(range(3, 50000), k=length) for length in lengths]


def random_engine(device, dtype, small=False, **options):
    config = transformers.GPTJConfig(**{"n_embd": 256, "n_layer": 1, "n_head": 4} if small else {})
    torch.manual_seed(0)
    with device:
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return engine_of(model, "GPT-J", EngineOptions(dtype=dtype, **options))


def seconds_of(engine, prompts):
    started = clock(engine.device)
    results = engine.beam_search(prompts, PARAMS)
    seconds = clock(engine.device) - started
    assert all(len(result.hypotheses[0].token_ids) == PARAMS.max_tokens for result in results)
    return seconds


def report(device, small):
    device, prompts = torch.empty(0, device=device).device, mlperf_prompts(2 if small else SAMPLES)
    tokens = statistics.mean(map(len, prompts))
    yield from (f"## GPT-J's size: {len(prompts)} prompts of {tokens:.0f} tokens on average", "")
    yield from ("| | Seconds | Samples a second |", "| --- | --- | --- |")
    for dtype in ["bfloat16", *["fp8"] * (device.type == "cuda" and has_fp8(device))]:
        engine = random_engine(device, dtype, small)
        seconds_of(engine, prompts[:16])  # Triton compiles
        runs = [seconds_of(engine, prompts) for _ in range(REPEATS)]
        every = ", ".join(f"{one:.1f}" for one in runs)
        yield f"| {dtype} | {every} | {len(prompts) / statistics.median(runs):.1f} |"
        del engine
        gc.collect()
