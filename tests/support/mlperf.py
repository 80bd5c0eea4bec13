"""A tiny GPT-J with data for it, and what the MLPerf reference would generate."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from tests.support import tokenizers
from tests.support.models import tiny_model

ROOT = Path(__file__).parents[2]


class Workload:
    """The first article is long enough to be cut, and the last two are the same."""

    def __init__(self, folder):
        self.folder, self.data = folder, folder / "cnn_eval.json"
        self.name, self.tokenizer = str(folder / "model"), tokenizers.byte_level(chat=False)
        # Several EOS tokens, so that random weights end some summaries before the limit.
        generation = {"eos_token_id": [2, *range(40, 52)]}
        self.model = tiny_model("gptj", self.name, self.tokenizer, generation, n_positions=2048)
        with torch.no_grad():  # sharper attention, or it would repeat one token whatever the prompt
            for name, weight in self.model.named_parameters():
                weight *= 2.5 if ".attn." in name else 1
        self.model.save_pretrained(self.name)
        lines = tokenizers.CORPUS
        articles = [" ".join(lines[:12] * 6), lines[1], lines[2], lines[3], lines[3]]
        self.samples = [
            {
                "instruction": "Summarize the following news article:",
                "input": text,
                "output": lines[at],
            }
            for at, text in enumerate(articles)
        ]
        self.data.write_text(json.dumps(self.samples))
        self.prompts = list(map(self._prompt, self.samples))
        self.expected = list(map(self._generate, self.prompts))

    def _prompt(self, sample):
        parts = [
            "Below is an instruction that describes a task, paired with an input that provides "
            "further context. Write a response that appropriately completes the request.",
            "### Instruction:\n" + sample["instruction"],
            "### Input:\n" + sample["input"],
            "### Response:",
        ]
        return self.tokenizer("\n\n".join(parts), truncation=True, max_length=1919).input_ids

    def _generate(self, prompt):
        ids = torch.tensor([prompt])
        settings = {"num_beams": 4, "min_new_tokens": 30, "max_new_tokens": 128}
        mask = torch.ones_like(ids)
        output = self.model.generate(ids, attention_mask=mask, early_stopping=True, **settings)
        return output[0, len(prompt) :].tolist()

    def run(self, options):
        """In a process of its own, as LoadGen loads its settings only once."""
        command = [sys.executable, "-m", "eval.mlperf.run", "--model", self.name]
        command += ["--data", self.data, "--logs", self.folder, *options.split()]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)

    def logged(self, scenario):
        """The accuracy log's tokens, in the samples' order."""
        log = self.folder / scenario / "accuracy" / "mlperf_log_accuracy.json"
        entries = sorted(json.loads(log.read_text()), key=lambda entry: entry["qsl_idx"])
        return [np.frombuffer(bytes.fromhex(e["data"]), "<i8").tolist() for e in entries]
