"""Each notebook runs from top to bottom, through the public API, and shows what it says."""

import inspect
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import beamkit

FOLDER = Path(__file__).parents[2] / "notebooks"
# Run after a notebook's last cell.
CLAIMS = {
    "beam_width": "logprobs[-1] > logprobs[0] and lengths[-1] > lengths[0]",
    "grammar": "sum(r['nbest'][0]['logprob'] for r in by_width[4]) > "
    "sum(r['nbest'][0]['logprob'] for r in by_width[1]) + 1",
    "rescoring": "len(kept) == 7 and not any(row['fault'] for row in kept) and "
    "chosen[0.5] == list(reranked['prediction'])",
    "text_to_sql": "right['oracle'] >= max(right['vote'], 1)",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs(path):
    notebook = nbformat.read(path, as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    used = [getattr(beamkit, name) for name in re.findall(r"\bbeamkit\.(\w+)", code)]
    assert not any(map(inspect.ismodule, used))
    assert "from beamkit" not in code
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {CLAIMS[path.stem]}"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": FOLDER}}).execute()
    (view,) = notebook.cells[-2].outputs
    assert (
        view.data["text/html"].startswith("<iframe")
        and "&quot;pieces&quot;" in view.data["text/html"]
    )
