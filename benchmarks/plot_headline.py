"""Draw docs/headline.png from the table in docs/speed.md: python -m benchmarks.plot_headline"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
CASES = {
    "Greedy": "greedy, water_filling, gaussian",
    "UCB1": "ucb1, water_filling, bernoulli",
    "Gaussian Thompson": "thompson, water_filling, gaussian",
    "Beta Thompson": "thompson, water_filling, bernoulli",
}
HORIZONS = {"100": "#9ecae1", "10,000": "#3182bd", "1,000,000": "#08306b"}


def ratio(table, case, horizon):
    row = rf"^\| ([\d.,]+)× \|[^|]*\| {case}, K 5, T {horizon}, R 1,000 \|"
    return float(re.search(row, table, re.M)[1].replace(",", ""))


if __name__ == "__main__":
    table, figure = (DOCS / "speed.md").read_text(), Figure((7.5, 3.2), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(CASES))
    for shift, (horizon, colour) in enumerate(HORIZONS.items(), -1):
        ratios = [ratio(table, case, horizon) for case in CASES.values()]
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
