"""Peak memory and CPU time for catalogues of 10,000 and of 100,000 strings, in each format.

    python eval/jobs/documents.py [--model] [SUFFIX ...]

Each is read and written with capitals for a translation, or with --model translated by a tiny
model. Each process first does a catalogue of one string, and what that takes is not counted.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from common import WORDS, make_model

# What stands before the strings, one string, and what stands after them.
FORMS = {
    ".po": ("", '#: a.py:{at}\nmsgctxt "{at}"\nmsgid "{text}"\nmsgstr ""\n\n', ""),
    ".xlf": (
        '<xliff version="1.2"><file><body>',
        '<trans-unit id="{at}"><source>{text}</source></trans-unit>\n',
        "</body></file></xliff>",
    ),
    ".json": ("{", '"key{at}": "{text}",\n', '"last": "The end"}'),
    ".yml": ("", "key{at}: {text}\n", ""),
    ".xml": ("<resources>", '<string name="key{at}">{text}</string>\n', "</resources>"),
    ".properties": ("", "key{at}={text}\n", ""),
    ".strings": ("", '"key{at}" = "{text}";\n', ""),
    ".md": ("", "**A** {text}\n\n", ""),
    ".html": ("", "<p><b>A</b> {text}</p>\n", ""),
    ".srt": ("", "{at}\n00:00:01,000 --> 00:00:02,000\n{text}\n\n", ""),
}
# The peak is read from /proc, since a child's ru_maxrss starts at its parent's.
MEASURING = """
import sys, time
from pathlib import Path

import beamkit
from tests.support.documents import translated

def used(path, model=None):
    if model:
        options = {"model": model, "beam_width": 2, "restart": True, "quiet": True}
        beamkit.translate(path, "en", "de", output="out" / path, **options)
    else:
        translated(path.name, path.read_bytes(), str.upper)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.process_time(), int(peak) / 1024

before, after = (used(Path(name), *sys.argv[3:]) for name in sys.argv[1:3])
print(f"{after[0] - before[0]:.2f} s, {after[1] - before[1]:.0f} MB", end="")
"""


def write(folder: Path, suffix: str, count: int) -> str:
    rng, (before, form, after) = random.Random(0), FORMS[suffix]
    texts = (" ".join(rng.sample(WORDS, 4)).capitalize() + "." for _ in range(count))
    strings = "".join(form.format(at=at, text=text) for at, text in enumerate(texts))
    (path := folder / f"{count}{suffix}").write_text(before + strings + after)
    return path.name


def measure(folder: Path, *arguments: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    command = [sys.executable, "-c", MEASURING, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary)).joinpath("out").mkdir()
        model = [make_model(folder)] if "--model" in sys.argv else []
        for suffix in [one for one in sys.argv if one in FORMS] or FORMS:
            least, *others = (write(folder, suffix, n) for n in (1, 10_000, 100_000))
            cells = (measure(folder, least, name, *model) for name in others)
            print(suffix, *cells, sep=" | ", flush=True)
