"""Kill one job with SIGKILL at 20 random moments, and compare it with an uninterrupted run.

    python eval/jobs/kills.py

The moments are drawn in CPU time, so a busy machine changes nothing. The work that a kill loses
is at most the searches in progress: this prints how old the journal's last entry was.
"""

import json
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

import psutil
from common import make_model, translate, write_rows

ROWS, KILLS = 8000, 20


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def main(folder: Path) -> None:
    import torch

    import beamkit.engines.embedded.engine
    import beamkit.job.driver  # noqa: F401  (imported once, for every forked run)
    from beamkit.cli.app import app

    torch.set_num_threads(1)
    model, rows, rng = make_model(folder), folder / "rows.txt", random.Random(0)
    write_rows(rows, ROWS, 3)

    def start(name: str) -> multiprocessing.Process:
        more = ("--n-best", "4", "--stats", str(folder / "stats.json"))
        command = translate(model, rows, folder / name, *more)
        process = multiprocessing.get_context("fork").Process(target=app, args=(command,))
        process.start()
        return process

    start("whole.jsonl").join()
    whole, oldest = sum(psutil.Process().cpu_times()[2:4]), 0.0
    for kill in range(KILLS):
        process, moment = start("resumed.jsonl"), rng.uniform(0, whole / 10)
        watched = psutil.Process(process.pid)
        while cpu_seconds(watched) < moment and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.002)
        process.kill()
        killed = time.time()
        process.join()
        assert not (folder / "resumed.jsonl").exists(), "the job ended before its last kill"
        for journal in folder.glob(".resumed.jsonl.journal/*.log"):
            oldest = max(oldest, killed - max(journal.stat().st_mtime, watched.create_time()))
            if kill % 4 == 0:  # tear its tail, as a power cut might
                journal.write_bytes(journal.read_bytes()[: -rng.randint(1, 200)])
    start("resumed.jsonl").join()

    results = [
        [json.loads(line) for line in (folder / name).open()]
        for name in ("whole.jsonl", "resumed.jsonl")
    ]
    same, furthest = 0, 0.0
    for one, other in zip(*results, strict=True):
        pairs = list(zip(one["nbest"], other["nbest"], strict=True))
        same += one["text"] == other["text"] and all(a["text"] == b["text"] for a, b in pairs)
        furthest = max(furthest, *(abs(a["score"] - b["score"]) for a, b in pairs))
    resumed = json.loads((folder / "stats.json").read_text())["resumed_rows"]
    print(f"{KILLS} kills; {resumed} of {ROWS} rows came from the journal.")
    print(f"{same} of {ROWS} n-best lists have the same texts; scores differ by {furthest:.1e}.")
    print(f"At a kill, the journal's last entry was at most {oldest:.1f} s old.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
