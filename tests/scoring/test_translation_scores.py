"""`beamkit score translation` against the `sacrebleu` command."""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

CHINESE = ["博物馆星期一因维修而闭馆。", "我们的火车八点出发，请不要迟到。"]
CHINESE_TRY = ["博物馆周一因维修闭馆。", "我们的火车八点开，请别迟到。"]


def sacrebleu(arguments):
    command = [sys.executable, "-m", "sacrebleu", "-w", "2", "--chrf-word-order", "2"]
    command += [*arguments.split(), "-m", "bleu", "chrf", "ter"]
    return json.loads(subprocess.run(command, capture_output=True, check=True, text=True).stdout)


def result(prediction, *others, **columns):
    nbest = [{"text": text} for text in (prediction, *others) if text is not None]
    error = "Too long." if prediction is None else None
    return {**columns, "prediction": prediction, "nbest": nbest, "error": error}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("--reference a", "a"),
        ("--reference a --reference b", "a b"),
        ("--reference a --tokenize intl --lowercase", "a -tok intl -lc --chrf-lowercase"),
    ],
)
def test_scores_signatures_and_intervals_are_sacrebleus(score, garbled, ours, theirs):
    system = ["", "  padded  ", "a\u2028b &amp; c", *garbled(0, 0.3)[3:]]
    files = {"sys": system, "a": garbled(1, 0), "b": garbled(2, 0.2)}
    report = score(f"translation sys {ours} --json", **files)
    table = score(f"translation sys {ours}").stdout
    for own, expected in zip(report["scores"], sacrebleu(f"{theirs} -i sys -ci"), strict=True):
        assert (own["name"], own["signature"]) == (expected["name"], expected["signature"])
        assert round(own["score"], 2) == expected["score"]
        assert round((own["high"] - own["low"]) / 2, 2) == expected["confidence_var"]
        assert f"{expected['score']:.2f}" in table and expected["signature"] in table


def test_the_paired_bootstrap_is_sacrebleus(score, garbled):
    files = {"sys": garbled(0, 0.3), "old": garbled(3, 0.35), "ref": garbled(1, 0)}
    report = score("translation sys --reference ref --baseline old --json", **files)
    metrics = {"BLEU": BLEU(), "chrF2++": CHRF(word_order=2), "TER": TER()}
    systems = [(name, files[name]) for name in ("old", "sys")]
    _, expected = PairedTest(systems, metrics, [files["ref"]], "bs")()
    assert any(0.01 < own["p_value"] < 0.5 for own in report["scores"])
    for own in report["scores"]:
        baseline, system = expected[own["name"]]
        assert own["baseline"] == pytest.approx(baseline.score)
        assert own["p_value"] == pytest.approx(system.p_value)


def test_a_system_does_not_differ_from_itself(score, garbled):
    files = {"sys": garbled(0, 0.3), "ref": garbled(1, 0)}
    report = score("translation sys --reference ref --baseline sys --json", **files)
    assert [own["p_value"] for own in report["scores"]] == [1, 1, 1]


@pytest.mark.parametrize("told", ["", "--language Chinese", "--to zho_Hans"])
def test_chinese_gets_its_own_tokenizers(score, told):
    report = score(f"translation sys --reference ref {told} --json", sys=CHINESE_TRY, ref=CHINESE)
    expected = sacrebleu("ref -i sys -l en-zh --ter-normalized --ter-asian-support")
    assert [round(own["score"], 2) for own in report["scores"]] == [e["score"] for e in expected]


@pytest.mark.parametrize("text", ["博物館は月曜日に修理のため休館します。", "พิพิธภัณฑ์ปิดวันจันทร์"])
def test_a_script_without_spaces_is_not_taken_for_one_word(score, text):
    report = score("translation sys --reference ref --json", sys=[text[:-2]], ref=[text])
    assert report["scores"][0]["score"] > 60


def test_the_language_on_record_chooses_the_tokenizer(score):
    record = json.dumps({"format_version": 1, "task": {"target": "zh"}})
    table = pa.Table.from_pylist([result("iPhone 15")], metadata={"beamkit": record})
    pq.write_table(table, "sys.parquet")
    report = score("translation sys.parquet --reference ref --json", ref=["iPhone 15"])
    assert "tok:zh" in report["scores"][0]["signature"]


def test_the_oracle_and_diversity_match_brute_force(score, garbled):
    lists, ref = list(zip(*(garbled(s, 0.4) for s in range(4)), strict=True)), garbled(0, 0)
    rows = [result(*texts) for texts in lists]
    report = score("translation sys.jsonl --reference ref --json", sys_jsonl=rows, ref=ref)
    judges = [(BLEU(effective_order=True), max), (CHRF(word_order=2), max), (TER(), min)]
    for own, (metric, pick) in zip(report["scores"], judges, strict=True):
        best = []
        for texts, line in zip(lists, ref, strict=True):
            marks = [metric.sentence_score(text, [line]).score for text in texts]
            best.append(texts[marks.index(pick(marks))])
        assert own["oracle"] == pytest.approx(metric.corpus_score(best, [ref]).score)
        assert own["oracle"] != own["score"]
    each = [text for texts in lists for text in texts]
    others = [texts[:at] + texts[at + 1 :] for texts in lists for at in range(4)]
    expected = BLEU().corpus_score(each, list(zip(*others, strict=True))).score
    assert report["diversity"]["self_bleu"] == pytest.approx(expected)


def test_diversity_counts_repeats(score):
    rows = [result("a b c", "a b c", "a b d", "x y z")]
    report = score("exact sys.jsonl --reference ref --json", sys_jsonl=rows, ref=["a b d"])
    assert report["diversity"]["distinct_texts"] == 75
    assert report["diversity"]["distinct_2"] == 100 * 5 / 8
    assert (report["scores"][0]["score"], report["scores"][0]["oracle"]) == (0, 100)


def test_a_failed_row_counts_as_empty_and_is_reported(score, garbled):
    system, ref = garbled(0, 0.2), garbled(0, 0)
    rows = [result(t, gold=[r]) for t, r in zip([None, *system[1:]], ref, strict=True)]
    report = score("translation sys.jsonl --reference-column gold --json", sys_jsonl=rows)
    assert report["failed_rows"] == 1
    assert report["scores"][0]["score"] == BLEU().corpus_score(["", *system[1:]], [ref]).score
    assert "1 failed row" in score("translation sys.jsonl --reference-column gold").stderr


def test_a_pipe_and_a_limit(score):
    arguments = "translation - --reference ref --limit 1 --metric chrf --resamples 0 --json"
    report = score(arguments, stdin="a b\nc\n", ref=["a b", "d", "e"])
    assert [(s["name"], s["score"], s["low"]) for s in report["scores"]] == [("chrF2", 100, None)]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("two --reference three", 1, "two has 2 rows and three has 3"),
        ("three --reference three --reference two", 1, "three has 3 rows and two has 2"),
        ("two --reference two --baseline three", 1, "two has 2 rows and three has 3"),
        ("none --reference none", 1, "no rows"),
        ("two --reference absent", 1, "absent"),
        ("two", 2, "--reference"),
        ("- --reference -", 2, "only once"),
        ("two --reference two --metric comet", 2, "'comet'"),
        ("two --reference two --tokenize moses", 2, "'moses'"),
        ("two --reference two --language 12", 2, "names no language"),
        ("two --reference wide.jsonl", 1, "--reference-column"),
        ("two --reference wide.jsonl --reference-column b", 1, "Row 2 has no reference"),
    ],
)
def test_bad_input_is_explained(score, arguments, status, message):
    files = {"two": "ab", "three": "abc", "none": "", "wide_jsonl": [{"a": "", "b": ""}, {"a": ""}]}
    assert message in score(f"translation {arguments}", status, **files).stderr
