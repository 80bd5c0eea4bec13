"""The MLPerf harness under the real LoadGen, against transformers."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer

import beamkit
from beamkit.engines.options import EngineOptions
from beamkit.errors import DataError, ModelError, UsageError
from beamkit.models.info import load_info
from eval.mlperf.accuracy import passes, score_log
from eval.mlperf.prepare import prepare
from eval.mlperf.system import System, start_without_reuse
from eval.mlperf.workload import Sample, encode_prompts, read_samples
from tests.support.mlperf import ROOT, Workload


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload(tmp_path_factory.mktemp("mlperf"))


def details(folder):
    lines = (folder / "mlperf_log_detail.txt").read_text().splitlines()
    return {e["key"]: e["value"] for e in (json.loads(line.split(" ", 1)[1]) for line in lines)}


def test_the_prompts_are_the_references(workload):
    prompts = encode_prompts(read_samples(workload.data), load_info(workload.name))
    assert prompts == workload.prompts and len(prompts[0]) == 1919
    # The other tests would prove little if the prompt did not matter, or no beam ended early.
    assert len(set(map(tuple, workload.expected))) == 4 and min(map(len, workload.expected)) < 128


@pytest.mark.parametrize("scenario", ["Offline", "Server", "SingleStream"])
def test_a_scenario_runs_and_logs_transformers_beams(workload, scenario):
    done = workload.run(f"--scenario {scenario} --mode both --seconds 0 --queries 5 --target-qps 8")
    assert done.returncode == 0, done.stderr
    assert workload.logged(scenario) == workload.expected
    log = details(workload.folder / scenario / "performance")
    assert log["effective_scenario"] == scenario and log["result_min_queries_met"]
    assert not {"error_runtime", "error_invalid_config"} & log.keys()
    assert log["effective_sample_concatenate_permutation"]  # a built-in setting of gptj
    assert scenario != "Server" or log["effective_target_latency_ns"] == 20 * 10**9
    assert re.search(r"Result is : (IN)?VALID", done.stdout)
    assert "99%: FAIL" in done.stdout and "shortened" in done.stderr


def test_a_failed_sample_ends_the_run_instead_of_hanging_it(workload):
    done = workload.run("--seconds 0 --memory-budget 1KB")
    assert done.returncode == 1
    assert "memory budget" in done.stderr and "abandoned" in done.stderr


def test_settings_that_loadgen_did_not_load_are_noticed():
    code = "from eval.mlperf.loadgen import Plan, make_settings\n"
    code += "for n in 1, 2: make_settings(Plan('Server', n)); print(n)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "1\n" and "only once in a process" in done.stderr


def test_nothing_is_reused_and_a_late_query_joins_the_running_batch(workload, monkeypatch):
    engine = start_without_reuse(load_info(workload.name), EngineOptions(engine="embedded"))
    system, events, run = System(engine, workload.prompts), [], engine.run

    def watched(requests):
        for request in requests:
            events.append(request)
            if len(events) == 5:  # a few steps into the first query, the same sample comes again
                system.issue([SimpleNamespace(index=3)])
                system.stop()
            yield request

    monkeypatch.setattr(engine, "run", lambda requests: run(watched(requests)))
    system.issue([SimpleNamespace(index=3)])
    for _, tokens in system.answers():
        events.append("answer")
        assert tokens == workload.expected[3]
    first, second, *answers = filter(None, events)
    assert first.prompt == second.prompt and answers == ["answer"] * 2
    assert first.shared_tokens == second.shared_tokens == engine.backend.prefixes.computed == 0


def test_prefix_caching_and_a_short_context_are_refused(workload, chat_model):
    options = EngineOptions(engine="vllm", vllm_args={"enable_prefix_caching": True})
    with pytest.raises(UsageError, match="forbid"):
        start_without_reuse(load_info(workload.name), options)
    with pytest.raises(ModelError, match="need 2047 tokens"):
        System(beamkit.load(chat_model[0]), workload.prompts)


def test_accuracy_is_computed_as_in_the_reference(workload, tmp_path):
    samples = [
        Sample("", "", "The trains were running .\nLate again ."),
        Sample("", "", "Café shut"),
    ]
    answers = [(1, " The café is shut.  It rains. "), (0, "A train runs late."), (1, "ignored")]
    log = [
        {
            "qsl_idx": at,
            "data": np.array([*workload.tokenizer.encode(text), 2], "<i8").tobytes().hex(),
        }
        for at, text in answers
    ]
    (path := tmp_path / "log.json").write_text(json.dumps(log))
    scores = score_log(path, samples, workload.tokenizer)
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)
    each = [scorer.score(samples[at].output, text) for at, text in answers[:2]]
    for name in scorer.rouge_types:
        assert scores[name] == round(np.mean([one[name].fmeasure for one in each]) * 100, 4)
    assert scores["gen_len"] == len("The café is shut.\nIt rains.") + len("A train runs late.")
    assert scores["gen_num"] == 2
    with pytest.raises(DataError, match="answers sample 1"):
        score_log(path, samples[:1], workload.tokenizer)
    path.write_text("[]")
    with pytest.raises(DataError, match="--mode accuracy"):
        score_log(path, samples, workload.tokenizer)


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        ({}, [True, True]),
        ({"rouge1": 42.9436, "rouge2": 20.1034, "rougeL": 29.9582}, [True, True]),
        ({"rouge1": 42.9435}, [True, False]),
        ({"rouge2": 19.9223}, [True, False]),
        ({"rouge2": 19.9222}, [False, False]),
        ({"rougeL": 29.6882}, [False, False]),
        ({"gen_len": 3_615_191}, [True, True]),
        ({"gen_len": 3_615_190}, [False, False]),
        ({"gen_num": 13_367}, [False, False]),
    ],
)
def test_the_verdict_at_each_threshold(change, verdicts):
    scores = {"rouge1": 43, "rouge2": 21, "rougeL": 30, "gen_len": 4_000_000, "gen_num": 13_368}
    assert [passes(scores | change, share) for share in (0.99, 0.999)] == verdicts


def test_data_is_prepared_and_checked(tmp_path):
    source, output = tmp_path / "a.jsonl", tmp_path / "cnn_eval.json"
    source.write_text(json.dumps({"id": 1, "article": "Ä {x}", "highlights": "b\nc"}))
    prepare(output, str(source))
    assert read_samples(output) == [
        Sample("Summarize the following news article:", "Ä {x}", "b\nc")
    ]
    with pytest.raises(DataError, match="JSON array"):
        read_samples(source)
    source.write_text('{"article": "a"}')
    with pytest.raises(DataError, match="row 1"):
        prepare(output, str(source))
