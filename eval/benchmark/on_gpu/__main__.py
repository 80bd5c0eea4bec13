"""Check and time the GPU's code, and write a report. It downloads nothing.

    python -m eval.benchmark.on_gpu [checks] [marian] [gptj] [--report FILE]

The timed models have real sizes and random weights. GPT-J's part is for a GPU of 80 GB. `--small`
shrinks them, to try the script anywhere.
"""

import argparse
import time
from pathlib import Path

from eval.benchmark.on_gpu.parts import in_new_process, lines_of, machine

PARTS = ("checks", "marian", "gptj")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--report", type=Path, default=Path("out/gpu.md"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--small", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()!r}.")
    given.report.parent.mkdir(parents=True, exist_ok=True)
    started, passed = time.perf_counter(), True
    lines = ["# beamkit on a GPU", "", in_new_process(machine, given.device)]
    for part in given.parts or PARTS:
        own, succeeded = in_new_process(lines_of, part, given.device, given.small)
        lines, passed = [*lines, "", *own], passed and succeeded
        end = f"{'Passed' if passed else 'FAILED'}, in {time.perf_counter() - started:.0f} s."
        given.report.write_text("\n".join([*lines, "", end, ""]), "utf-8")
    print(f"{end} The report is {given.report}.")
    raise SystemExit(not passed)


main()
