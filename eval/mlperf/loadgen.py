"""Setting up and driving MLCommons' LoadGen."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import typer

from beamkit.errors import UsageError, import_extra
from eval.mlperf.system import System
from eval.mlperf.workload import SAMPLES

Scenario = Literal["Offline", "Server", "SingleStream"]
_PROGRESS_SECONDS = 30


@dataclass(frozen=True)
class Plan:
    """`samples` is how many there are to draw on. What is None stays as LoadGen has it."""

    scenario: Scenario
    samples: int
    user_conf: Path | None = None
    target_qps: float | None = None
    seconds: float | None = None
    queries: int | None = None

    @property
    def shortened(self) -> bool:
        return self.samples != SAMPLES or self.seconds is not None or self.queries is not None


def library() -> Any:
    return import_extra("mlperf_loadgen", "mlperf")


def make_settings(plan: Plan) -> Any:
    lg = library()
    settings = lg.TestSettings()
    settings.scenario = getattr(lg.TestScenario, plan.scenario)
    if settings.FromConfig(str(plan.user_conf or os.devnull), "gptj", plan.scenario):
        raise UsageError(f"LoadGen cannot read {plan.user_conf}: lines are MODEL.SCENARIO.KEY = N.")
    if not settings.sample_concatenate_permutation:  # which its built-in settings turn on
        raise UsageError(
            "LoadGen has not loaded its settings for gptj. It does so only once in a process, so "
            "run each scenario in a process of its own."
        )
    own = settings.performance_sample_count_override
    settings.performance_sample_count_override = min(own or plan.samples, plan.samples)
    if plan.scenario == "Offline" and plan.samples < SAMPLES:
        settings.min_query_count = min(settings.min_query_count, plan.samples)
    if plan.queries is not None:
        settings.min_query_count = plan.queries
    if plan.seconds is not None:
        settings.min_duration_ms = round(1000 * plan.seconds)
    if plan.target_qps is not None:
        settings.offline_expected_qps = settings.server_target_qps = plan.target_qps
        settings.single_stream_expected_latency_ns = 1e9 / plan.target_qps
    return settings


def _answer(system: System) -> None:
    lg, reported = library(), time.monotonic()
    for count, (query, tokens) in enumerate(system.answers(), 1):
        data = np.array(tokens, np.int64)  # LoadGen copies it before the call returns
        lg.QuerySamplesComplete([lg.QuerySampleResponse(query.id, data.ctypes.data, data.nbytes)])
        if time.monotonic() - reported > _PROGRESS_SECONDS:
            reported = time.monotonic()
            typer.echo(f"{count:,} samples done", err=True)


def run_test(system: System, settings: Any, plan: Plan, accuracy: bool, folder: Path) -> None:
    """One test, with its logs in `folder`.

    LoadGen cannot be interrupted, so it gets a thread of its own. If this raises, that thread
    waits for ever for its answers, and the process has to end with `os._exit`.
    """
    lg = library()
    settings.mode = lg.TestMode.AccuracyOnly if accuracy else lg.TestMode.PerformanceOnly
    logs = lg.LogSettings()
    logs.log_output.outdir, logs.enable_trace = str(folder), False
    sut = lg.ConstructSUT(system.issue, lambda: None)
    # All prompts are in memory already, so there is nothing to load or unload.
    held = settings.performance_sample_count_override
    samples = lg.ConstructQSL(plan.samples, held, lambda _: None, lambda _: None)

    def issue() -> None:
        try:
            lg.StartTestWithLogSettings(sut, samples, settings, logs)
        finally:
            system.stop()

    thread = threading.Thread(target=issue, daemon=True)
    thread.start()
    _answer(system)
    thread.join()
    lg.DestroyQSL(samples)
    lg.DestroySUT(sut)
