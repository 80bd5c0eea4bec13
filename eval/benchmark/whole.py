"""Commands from start to exit, with warm caches: medians of their time and their peak memory.

python -m eval.benchmark.whole DATA [GROUP ...]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from eval.benchmark import contenders
from eval.benchmark.run import in_new_process

T5 = "google-t5/t5-small"
_SEARCH = "--no-split --beam-width 4 --length-penalty 1 --early-stopping --max-tokens 200"


def groups(data, output):
    """Python's arguments, by group and name. Those of one group take turns."""
    source = data / "wmt14" / "newstest2014.en"

    def ours(command, rows, options):
        words = ["-m", "beamkit", command, source, "-o", output, "--limit", rows, "--quiet"]
        return [*words, *options.split()]

    def translate(rows, options=""):
        return ours("translate", rows, f"--from en --to de --model {T5} {_SEARCH} {options}")

    def peer(rows, dtype):
        return ["-m", "eval.benchmark.ctranslate2_job", source, output, rows, dtype]

    def generate(size):
        model = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
        return ours("generate", 24, f"--model {model} --dtype int8 --beam-width 4 --max-tokens 32")

    return {
        "one-line": {
            "import torch": ["-c", "import torch"],
            "beamkit": translate(1),
            "ctranslate2": peer(1, "float32"),
        },
        "200-lines": {
            "beamkit-int8": translate(200, "--dtype int8"),
            "ctranslate2-int8": peer(200, "int8"),
        },
        "small": {size: generate(size) for size in ("360M", "1.7B")},
        "long": {f"{rows} lines": translate(rows) for rows in (200, 2000)},
    }


def measure(words):
    command, started = [sys.executable, *map(str, words)], time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("groups", nargs="*", help="of one-line, 200-lines, small and long")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    in_new_process(contenders.convert_for_ctranslate2, T5)
    with tempfile.TemporaryDirectory() as folder:
        known = groups(arguments.data, Path(folder, "out.txt"))
        for group in arguments.groups or known:
            found = {name: [] for name in known[group]}
            for _ in range(1 + arguments.repeats):  # the first round warms the caches
                for name, words in known[group].items():
                    found[name].append(measure(words))
                    Path(folder, "out.txt").unlink(missing_ok=True)
            for name, (_, *runs) in found.items():
                seconds, peak = map(statistics.median, zip(*runs, strict=True))
                every = [round(run[0], 2) for run in runs]
                print(f"{group:10}{name:18}{seconds:7.2f} s  {peak:.2f} GB  {every}", flush=True)


if __name__ == "__main__":
    main()
