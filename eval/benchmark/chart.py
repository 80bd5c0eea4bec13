"""Draw the README's chart from the benchmark's `--json` files.

python -m eval.benchmark.chart docs/speed.png FIGURES.json ...
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

TITLES = {
    "t5": "t5-small, 200 sentences",
    "bart": "bart-large-cnn, 4 articles",
    "spider": "SmolLM2-360M, 36 SQL questions",
}

target, *files = sys.argv[1:]
found = {name: own for file in files for name, own in json.loads(Path(file).read_text()).items()}
shown = [name for name in TITLES if name in found]
figure = Figure(figsize=(3.6 * len(shown), 2), layout="constrained")
for name, axes in zip(shown, figure.subplots(1, len(shown), squeeze=False)[0], strict=True):
    exact = {who: own for who, own in found[name].items() if "-" not in who}
    medians = {who: statistics.median(own["seconds"]) for who, own in exact.items()}
    order = sorted(medians, key=medians.get, reverse=True)
    colours = ["#1f6feb" if who == "beamkit" else "#9aa4af" for who in order]
    axes.bar_label(axes.barh(order, [medians[w] for w in order], color=colours), fmt=" %.1f s")
    axes.set(xticks=[], xlim=(0, 1.35 * max(medians.values())))
    axes.set_title(TITLES[name], fontsize=10, loc="left")
    axes.spines[["top", "right", "bottom"]].set_visible(False)
figure.supxlabel(
    "Seconds to decode at width 4 in float32, on 2 CPU cores; shorter is better", fontsize=9
)
figure.savefig(target, dpi=110)
