"""What people pass as a model by mistake. The hub is a stand-in on this machine."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

import beamkit
from beamkit.errors import ModelError

ADAPTER = json.dumps({"peft_type": "LORA", "base_model_name_or_path": "acme/base"})
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
OWN_CODE = json.dumps({"model_type": "acme", "auto_map": {"AutoConfig": "acme.Config"}})
REPOSITORIES = {"lora": {"adapter_config.json": ADAPTER}, "quantised": {"Q4/m.gguf": "GGUF"}}
REFUSALS = {"gated": (401, "GatedRepo"), "absent": (404, "RepoNotFound")}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        name, *rest = self.path.split("?")[0].partition("acme/")[2].split("/")
        files = REPOSITORIES.get(name, {})
        status, code, body = 200, None, ""
        if name in REFUSALS:
            status, code = REFUSALS[name]
        elif "v9" in rest:
            status, code = 404, "RevisionNotFound"
        elif "tree" in rest:
            body = json.dumps([{"type": "file", "path": f, "size": 1, "oid": "0"} for f in files])
        elif self.path.startswith("/api"):
            body = json.dumps({"id": f"acme/{name}", "sha": "a" * 40})
        elif not (body := files.get(rest[-1], "")):
            status, code = 404, "EntryNotFound"
        self.send_response(status)
        headers = {"X-Repo-Commit": "a" * 40, "ETag": '"1"', "Content-Length": len(body)}
        for header, value in (headers | ({"X-Error-Code": code} if code else {})).items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(body.encode() * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
        yield
        server.shutdown()


def refusal(name, **options):
    with pytest.raises(ModelError) as raised:
        beamkit.load(name, **options)
    assert "t5-small" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("acme/gated", "gated. Accept its licence"),
        ("acme/absent", "Check its spelling"),
        ("acme/lora", "the one that it was trained on, 'acme/base'"),
        ("acme/quantised", "llama-server"),
        ("acme/m-GGUF:Q4_K_M", "llama-server"),
        ("qwen2.5:7b", "Ollama"),
        ("https://example.com/acme/m", "is a URL"),
        ("./no/such/folder", "no such folder"),
        ("my model", "form owner/model"),
    ],
)
def test_names(name, cause):
    assert cause in refusal(name)


def test_a_revision_that_is_not_there():
    assert "no such branch" in refusal("acme/lora", revision="v9")


def test_no_network(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert "cannot be reached" in refusal("acme/lora")


@pytest.mark.parametrize(
    ("files", "given", "cause"),
    [
        ({"m.gguf": "GGUF\3"}, "m.gguf", "llama-server"),
        ({"sha256-00": "GGUF\3"}, "sha256-00", "llama-server"),
        ({"m.Q4.GGUF": "GGUF\3"}, "", "llama-server"),
        ({"model.safetensors": "0"}, "model.safetensors", "It is a file"),
        ({"adapter_config.json": ADAPTER}, "", "trained on, 'acme/base'"),
        ({"config.json": "{}", "model.bin": "0"}, "", "CTranslate2"),
        ({"checkpoint-500/config.json": "{}"}, "", "checkpoint-500'"),
        ({"snapshots/abc/config.json": "{}"}, "", "snapshots/abc'"),
        ({"notes.txt": ""}, "", "no config.json"),
        ({"config.json": '{"model_type": "acme"}'}, "", "does not know its architecture, acme"),
        ({"config.json": OWN_CODE}, "", "code of its own"),
        ({"config.json": "{"}, "", "not a valid JSON"),
    ],
)
def test_files(tmp_path, files, given, cause):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cause in refusal(tmp_path / given)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("model.safetensors", LFS, "git lfs pull"),
        ("model.safetensors", "cut short", "damaged"),
        ("model.onnx", "0", "ONNX"),
    ],
)
def test_weights(tmp_path, chat_model, name, text, cause):
    folder = shutil.copytree(chat_model[0], tmp_path / "m")
    (folder / "model.safetensors").unlink()
    (folder / name).write_text(text)
    assert cause in refusal(folder)
