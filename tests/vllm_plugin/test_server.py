"""`beamkit serve`, through the official client and through raw HTTP."""

import csv
import re

import httpx
import openai
import pytest
from transformers import AutoTokenizer
from typer.testing import CliRunner

from beamkit import BeamParams
from beamkit.cli.app import app
from tests.support import real_vllm
from tests.support.parity import direct_logprobs, reference

SEARCH = {"beam_width": 4, "no_repeat_ngram_size": 3}
PARAMS = BeamParams(**SEARCH, n_best=4, max_tokens=10)


@pytest.fixture(scope="module")
def url(chat_model, tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    with real_vllm.server(log, "beamkit", "serve", chat_model[0], "--served-model-name", "m") as at:
        yield at


@pytest.fixture(scope="module")
def client(url):
    return openai.OpenAI(base_url=url, api_key="unused", max_retries=0)


@pytest.fixture(scope="module")
def tokenizer(chat_model):
    return AutoTokenizer.from_pretrained(chat_model[0])


@pytest.mark.v2
def test_completions_give_the_nbest_list_with_scores(client, chat_model, tokenizer):
    prompts = ["The museum", "Gate 4"]
    response = client.completions.create(
        model="m", prompt=prompts, max_tokens=10, logprobs=0, extra_body={"vllm_xargs": SEARCH}
    )
    expected = [
        one for p in prompts for one in reference(chat_model[1], tokenizer.encode(p), PARAMS)
    ]
    assert [choice.index for choice in response.choices] == list(range(8))
    for choice, (tokens, score, logprobs) in zip(response.choices, expected, strict=True):
        assert choice.text == tokenizer.decode(tokens, skip_special_tokens=True)
        assert choice.score == pytest.approx(score, abs=1e-4)
        assert choice.logprobs.token_logprobs == pytest.approx(logprobs, abs=1e-4)
    assert response.usage.completion_tokens == sum(len(one[0]) for one in expected)


@pytest.mark.v2
def test_chat_gives_the_nbest_list_with_scores(client, chat_model, tokenizer):
    messages = [{"role": "user", "content": "Where is the bridge?"}]
    response = client.chat.completions.create(
        model="m",
        messages=messages,
        max_completion_tokens=10,
        n=2,
        temperature=0,
        logprobs=True,
        extra_body={"vllm_xargs": SEARCH},
    )
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    expected = reference(chat_model[1], prompt, PARAMS)[:2]
    for choice, (tokens, score, logprobs) in zip(response.choices, expected, strict=True):
        assert choice.message.content == tokenizer.decode(tokens, skip_special_tokens=True)
        assert choice.score == pytest.approx(score, abs=1e-4)
        assert [t.logprob for t in choice.logprobs.content] == pytest.approx(logprobs, abs=1e-4)


@pytest.mark.parametrize(
    "body",
    [
        {"vllm_xargs": {"beam_width": 3, "regex": "[0-9]{3}"}},
        {"vllm_xargs": {"beam_width": 3, "choices": ["101", "202", "303", "404"]}},
        {"vllm_xargs": {"beam_width": 3, "sample": True, "regex": "[0-9]{3}"}, "seed": 4},
        {"vllm_xargs": {"beam_width": 3}, "structured_outputs": {"regex": "[0-9]{3}"}},
    ],
)
def test_constraints(client, body):
    choices = client.completions.create(model="m", prompt="Gate", extra_body=body).choices
    assert [bool(re.fullmatch("[0-9]{3}", choice.text)) for choice in choices] == [True] * 3


def test_a_plain_request_is_vllms_own(client, chat_model, tokenizer):
    (choice,) = client.completions.create(
        model="m",
        prompt="Gate",
        max_tokens=5,
        logprobs=0,
        extra_body={"return_token_ids": True, "ignore_eos": True},
    ).choices
    direct = direct_logprobs(chat_model[1], tokenizer.encode("Gate"), choice.token_ids)
    assert choice.logprobs.token_logprobs == pytest.approx(direct, abs=1e-4)
    assert not hasattr(choice, "score")


# (the field that the answer must name, its value), in vllm_xargs and in the request itself
BAD_SETTINGS = [
    *(("beam_width", value) for value in ("x", 0, -1, 2.5, [4], 33, 10**30, "4")),
    *(("n_best", value) for value in (0, 5, "all")),
    *(("max_tokens", value) for value in (0, "many", 10**12)),
    *(("min_tokens", value) for value in (-1, 2**40)),
    *(("length_penalty", value) for value in ("long", 1e9, [1.0])),
    *(("no_repeat_ngram_size", value) for value in (-1, 1.5, 10**6)),
    *(("eos_token_ids", value) for value in ([-1], [10**6], "eos", [2] * 5000)),
    *(("regex", value) for value in ("(a", 7, "a" * 1_000_001)),
    *(("json_schema", value) for value in ("{", '{"type": "blob"}', "[]", "[" * 100_000)),
    *(("choices", value) for value in ([], [""], [1, 2], "abc", ["a"] * 10_001)),
    *(("stop", value) for value in ([""], ["x" * 1001], 3)),
    *(("token_bias", value) for value in ("high", [1, 2], 5)),
    *(("prefix", value) for value in ([10**6], 1.5, [5] * 100)),
    ("length_normalization", "none"),
    ("early_stopping", "sometimes"),
    ("ignore_eos", "yes"),
    ("temperature", -1),
    ("temperature", 1e-300),
    ("repetition_penalty", 0),
    ("forced_bos_token_id", 10**6),
    ("forced_eos_token_id", -3),
    ("decoder_start_token_id", 2),
    ("grammar", "start: nothing"),
    ("required_phrases", [""]),
    ("banned_words", "word"),
    ("beam_groups", 3),
    ("diversity_penalty", 1.0),
    ("prune_threshold", -1),
    ("max_per_parent", 0),
    ("fan_out", "on"),
    ("top_p", 0.5),
    ("beam_widht", 4),
    ("beamkit", "payload"),
]
BAD_FIELDS = [
    ("stream", True),
    ("echo", True),
    ("use_beam_search", True),
    ("presence_penalty", 1.0),
    ("logprobs", 5),
    ("logit_bias", {"word": 1}),
    ("stop_token_ids", [5]),
    ("prompt", ""),
    ("prompt", [10**6]),
    ("prompt", [5] * 5000),
    ("model", "other"),
    ("vllm_xargs", [4]),
    ("vllm_xargs", {"beam_width": {"value": 4}}),
]


def test_every_malformed_request_gets_a_4xx_and_the_next_good_one_its_answer(url):
    good = {"model": "m", "prompt": "Gate", "max_tokens": 3, "vllm_xargs": {"beam_width": 4}}
    open_ended = {"model": "m", "prompt": "Gate"}
    bad = [
        (name, open_ended | {"vllm_xargs": {"beam_width": 4, "max_tokens": 9, name: value}})
        for name, value in BAD_SETTINGS
    ]
    bad += [(name, good | {name: value}) for name, value in BAD_FIELDS]
    with httpx.Client(base_url=url, timeout=120) as http:
        expected, wrong = http.post("/completions", json=good).json()["choices"], []
        for name, body in bad:
            refusal = http.post("/completions", json=body)
            named = name in refusal.text.lower() or name == "prompt"
            if not (refusal.status_code == (404 if name == "model" else 400) and named):
                wrong.append((f"{body!r:.150}", refusal.status_code, refusal.text[:200]))
            assert http.post("/completions", json=good).json()["choices"] == expected, body
        for text in ("{", '{"model":"m","prompt":"a","vllm_xargs":{"length_penalty":NaN}}'):
            headers = {"Content-Type": "application/json"}
            assert http.post("/completions", content=text, headers=headers).status_code == 400
    assert not wrong, "\n".join(map(str, wrong))
    assert len(bad) >= 50


def test_stress_finds_no_leak_after_aborts(url, tmp_path):
    sizes = "--rounds 2 --abort-rounds 1 --requests 64 --concurrency 64 --max-tokens 24"
    arguments = ["stress", "--base-url", url, "-o", str(tmp_path / "s.csv"), *sizes.split()]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    rows = list(csv.DictReader((tmp_path / "s.csv").open()))
    last = rows[-1]
    assert int(last["completed"]) + int(last["aborted"]) == 3 * 64
    assert int(last["aborted"]) > 0
    assert (last["phase"], float(last["kv_usage"]), last["failed"]) == ("idle", 0, "0")
    assert int(last["rss_bytes"]) > 2**28
