"""The plugin against stock vLLM, in an environment that has vLLM.

python -m eval.benchmark.on_vllm speed | blocks DATA | bart DATA
"""

import argparse
import statistics
import time
from pathlib import Path

from tests.support import real_vllm

real_vllm.set_environment()

import torch  # noqa: E402
import transformers  # noqa: E402
from vllm import SamplingParams  # noqa: E402
from vllm.sampling_params import BeamSearchParams  # noqa: E402

import beamkit  # noqa: E402
from eval.benchmark import workloads  # noqa: E402

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"kv_cache_memory_bytes": 2**30, "max_model_len": 1024, "max_num_batched_tokens": 2048}
NEWS = (Path(__file__).parents[2] / "recipes/samples/news.en").read_text().splitlines()


def speed(arguments):
    """8 short prompts, width 4, 32 tokens. The contenders take turns, on an empty prefix cache."""
    prompts = NEWS[:8]
    beams = BeamSearchParams(beam_width=4, max_tokens=32, ignore_eos=True)
    samples = SamplingParams(n=4, max_tokens=32, ignore_eos=True)
    stock = real_vllm.stock(MODEL, **SIZES)
    ours = real_vllm.stock(MODEL, **SIZES, **beamkit.vllm_engine_args())
    contenders = {
        "plugin": (ours, lambda: ours.beam_search(prompts, beams)),
        "stock n=4 sampling": (stock, lambda: stock.generate(prompts, samples, use_tqdm=False)),
        "stock beam_search": (stock, lambda: stock.beam_search(prompts, beams)),
    }
    seconds, outputs = {name: [] for name in contenders}, {}
    for llm in (stock, ours):
        llm.generate(prompts, samples, use_tqdm=False)
    for _ in range(arguments.repeats):
        for name, (llm, decode) in contenders.items():
            llm.reset_prefix_cache()
            started = time.perf_counter()
            outputs[name] = decode()
            seconds[name].append(round(time.perf_counter() - started, 2))
    for name, own in seconds.items():
        median = statistics.median(own)
        print(
            f"{name:20}{median:6.2f} s {median / statistics.median(seconds['plugin']):5.2f}x {own}"
        )
    found, expected = (
        [[one.tokens for one in output.sequences] for output in outputs[name]]
        for name in ("plugin", "stock beam_search")
    )
    print(f"The same beams for {sum(a == b for a, b in zip(found, expected, strict=True))} of 8")


def blocks(arguments):
    """Peak KV blocks at width 8, continuing the first 512 tokens of articles by 256."""
    with real_vllm.engine(MODEL, **SIZES) as engine:
        articles = workloads.cnndm(arguments.data, engine.info.tokenizer, 100).prompts
        prompts = [{"prompt_token_ids": ids[:512]} for ids in articles if len(ids) >= 512]
        llm, held = engine.llm, []
        step = llm.llm_engine.step
        llm.llm_engine.step = lambda: (step(), held.append(real_vllm.used_blocks(engine)))[0]
        samples = SamplingParams(n=8, max_tokens=256, ignore_eos=True)
        llm.generate(prompts[:1], samples, use_tqdm=False)
        print(f"8 samples hold {(sampled := max(held))} blocks")
        for prompt in prompts[: arguments.repeats]:
            held.clear()
            llm.beam_search([prompt], BeamSearchParams(8, 256, ignore_eos=True))
            print(f"8 beams hold {max(held)}: {max(held) / sampled:.2f}", flush=True)


def bart(arguments):
    """Whole n-best lists for two articles, against transformers."""
    name = workloads.WORKLOADS["bart"].model
    with real_vllm.engine(name, **SIZES) as engine:
        prompts = workloads.cnndm(arguments.data, engine.info.tokenizer, 2).prompts
        results = engine.beam_search(prompts, beamkit.BeamParams(n_best=4))
    from tests.support.parity import assert_same, reference

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    for prompt, result in zip(prompts, results, strict=True):
        assert_same(result, reference(model, prompt, beamkit.BeamParams(n_best=4)))
    print("Both n-best lists equal transformers', with scores within 1e-4")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (speed, blocks, bart)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parsed = parser.parse_args()
    checks[parsed.check](parsed)
