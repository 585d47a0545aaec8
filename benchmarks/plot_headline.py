"""Draw docs/headline.png from the table in docs/speed.md: python -m benchmarks.plot_headline"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
CASES = ("Greedy", "UCB1", "Gaussian Thompson", "Beta Thompson")
HORIZONS = {"100": (0, "#9ecae1"), "10,000": (2, "#3182bd"), "1,000,000": (3, "#08306b")}


def ratio(table, case, column):
    row = re.search(rf"^\| {case} \|.*", table, re.M)[0]
    return float(re.findall(r"([\d.]+)×", row)[column])


if __name__ == "__main__":
    table, figure = (DOCS / "speed.md").read_text(), Figure((7.5, 3.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(CASES))
    for shift, (horizon, (column, colour)) in enumerate(HORIZONS.items(), -1):
        ratios = [ratio(table, case, column) for case in CASES]
        bars = axes.bar(places + 0.28 * shift, ratios, 0.26, color=colour, label=f"T = {horizon}")
        axes.bar_label(
            bars, [f"{value:.0f}×" if value >= 10 else f"{value:.1f}×" for value in ratios]
        )
    axes.set(
        yscale="log", ylim=(1, 600), title="Speed over the fastest of plain Numba, NumPy and JAX"
    )
    axes.set_xticks(places, CASES)
    axes.set_yticks([1, 10, 100], ["1×", "10×", "100×"])
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left", ncols=2)
    figure.savefig(DOCS / "headline.png", dpi=110)
