"""Run ranking.toml, print its table, and draw the figure in docs/policies.md.

python examples/ranking.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import rmab_fast as rf

PANELS = {
    "pseudo_regret": ("pseudo-regret", None),
    "bias": ("bias of the worst-estimated arm", 0),
    "coverage": ("coverage of Welch's 95% interval", 0.95),
    "power": ("power of Welch's test", None),
}
STYLES = {"none": ("plain", "#D55E00", -0.15), "water_filling": ("water-filling", "#0072B2", 0.15)}

out = Path(sys.argv[1] if len(sys.argv) > 1 else "results/ranking")
run = rf.sweep(Path(__file__).with_suffix(".toml"), out)
print(*run.tables("pseudo_regret", "simple_regret", "coverage", "power", "undefined"))

largest, names = {}, {}
for row in sorted(run.summary.to_pylist(), key=lambda row: abs(row["estimate"])):
    if row["metric"] != "bias" or row["method"] == "sample_mean":
        largest[row["policy"], row["randomizer"], row["metric"]] = row
        names[row["policy"]] = row["design"].split(",")[0]
policies = sorted(names, key=lambda policy: largest[policy, "none", "pseudo_regret"]["estimate"])

figure, panels = plt.subplots(1, 4, figsize=(12, 6.5), sharey=True, layout="constrained")
for axes, (metric, (title, level)) in zip(panels, PANELS.items(), strict=True):
    for randomizer, (label, colour, shift) in STYLES.items():
        rows = [largest[policy, randomizer, metric] for policy in policies]
        axes.errorbar(
            [row["estimate"] for row in rows],
            [place + shift for place in range(len(rows))],
            xerr=[1.96 * row["mcse"] for row in rows],
            fmt="o",
            markersize=4,
            color=colour,
            label=label,
        )
    if level is not None:
        axes.axvline(level, color="0.35", linewidth=0.9, linestyle="--")
    axes.set_title(title, fontsize=10)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
panels[0].set_yticks(range(len(policies)), [names[policy] for policy in policies])
panels[0].invert_yaxis()
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
figure.savefig(out / "ranking.png", dpi=90)
