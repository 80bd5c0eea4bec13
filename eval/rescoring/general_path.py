"""SmolLM2 on its own path and on the general one: python -m eval.rescoring.general_path DATA."""

import argparse
import os
import statistics
import time
from pathlib import Path

from transformers import AutoTokenizer

from beamkit.models.families import GENERAL_VARIABLE
from eval.benchmark.contenders import ours
from eval.benchmark.workloads import WORKLOADS


def main():
    workload, parser = WORKLOADS["spider"], argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=workload.model)
    parser.add_argument("--rows", type=int, default=12)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dtype", default="float32")
    given = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(given.model)
    inputs = workload.read(given.data, tokenizer, given.rows)
    eos = tokenizer.convert_tokens_to_ids(workload.settings["eos_token_ids"])
    settings, seconds, found = workload.settings | {"eos_token_ids": eos}, {"0": [], "1": []}, {}
    for _ in range(given.repeats):
        for general, times in seconds.items():
            os.environ[GENERAL_VARIABLE] = general
            decode = ours(given.model, inputs, settings, dtype=given.dtype)
            started = time.process_time()
            found[general] = decode()
            times.append(time.process_time() - started)
            print(general, f"{times[-1]:.1f}", flush=True)
    native, general = map(statistics.median, seconds.values())
    same = sum(a == b for a, b in zip(*found.values(), strict=True))
    print(f"Native {native:.1f} s, general {general:.1f} s: {general / native:.2f}x. {same} equal.")


if __name__ == "__main__":
    main()
