"""Peak memory and CPU time of a job at 20,000 and at 200,000 rows, with a tiny model.

    python eval/jobs/scale.py [SUFFIX]

Rows are nearly all different. The time of a job with no rows is taken off both.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from common import make_model, translate, write_rows


def measure(folder: Path, model: str, count: int, suffix: str) -> tuple[float, float]:
    """CPU seconds, and megabytes."""
    write_rows(rows := folder / "rows.txt", count, 1)
    command = translate(model, rows, folder / f"out{suffix}", "--beam-width", "2")
    process = subprocess.Popen([sys.executable, "-m", "beamkit", *command])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{count:>7} rows: {seconds:.1f} s of CPU time, {megabytes:.0f} MB", flush=True)
    return seconds, megabytes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        suffix = [*sys.argv, ".parquet"][1]
        # A child's peak starts at its parent's size, so this process must stay small.
        with ProcessPoolExecutor(1) as apart:
            model = apart.submit(make_model, Path(temporary)).result()
        none, small, large = (
            measure(Path(temporary), model, count, suffix) for count in (0, 20_000, 200_000)
        )
    time = (large[0] - none[0]) / (small[0] - none[0])
    print(f"Ten times the rows: {time:.1f}x the time, {large[1] / small[1]:.2f}x the memory.")
