"""Peak memory and CPU time for catalogues of 10,000 and of 100,000 strings, in each format.

    python eval/jobs/documents.py [--model] [SUFFIX ...]

Each is read and written with capitals for a translation, or with --model translated by a tiny
model. What a catalogue of one string takes is taken off both.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from common import WORDS, make_model, translate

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
WITHOUT_A_MODEL = """
import sys
from tests.support.documents import translated
translated(sys.argv[1], open(sys.argv[1], "rb").read(), str.upper)
"""


def measure(folder: Path, model: str | None, suffix: str, count: int) -> tuple[float, float]:
    """CPU seconds, and megabytes."""
    rng, (before, form, after) = random.Random(0), FORMS[suffix]
    with (path := folder / f"a{suffix}").open("w") as file:
        texts = (" ".join(rng.sample(WORDS, 4)).capitalize() + "." for _ in range(count))
        file.write(before)
        file.writelines(form.format(at=at, text=text) for at, text in enumerate(texts))
        file.write(after)
    command = ["-c", WITHOUT_A_MODEL, path.name]
    if model:
        output = folder / f"{count}{suffix}"
        command = ["-m", "beamkit", *translate(model, path, output, "--beam-width", "2")]
    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    process = subprocess.Popen([sys.executable, *command], cwd=folder, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary)).joinpath("out").mkdir()
        model = make_model(folder) if "--model" in sys.argv else None
        for suffix in [one for one in sys.argv if one in FORMS] or FORMS:
            least, *others = (measure(folder, model, suffix, n) for n in (1, 10_000, 100_000))
            cells = (f"{s - least[0]:.1f} s, {mb - least[1]:.0f} MB" for s, mb in others)
            print(suffix, *cells, sep=" | ", flush=True)
