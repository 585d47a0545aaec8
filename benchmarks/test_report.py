"""The HTML report's cost, against drawing only its first setting's plots with matplotlib."""

import io
from pathlib import Path

import numpy as np
import pytest

import rmab_fast as rf
from benchmarks.timing import seconds
from rmab_fast import papers

STUDIES = {
    "the paper's 243 cells": lambda: rf.Study.from_file(
        Path(papers.__file__).with_name("rmab.toml")
    ),
    "5,000 cells": lambda: rf.Study(
        arms=rf.Gaussian([1, 0.75, 0.5, 0.375, 0.25]),
        policy=["greedy", "ucb1"],
        randomizer={"kind": "water_filling", "scale": np.linspace(1, 20, 500)},
        horizon=[50, 100, 150, 200, 250],
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_building_a_page(name, measure, report, note, tmp_path):
    run = rf.sweep(STUDIES[name]().replace(replications=50), tmp_path)
    setting = run.parameters["setting"][0].as_py()

    def pictures():
        for plot in (rf.plot_frontier, rf.plot_bias, rf.plot_regret):
            plot(tmp_path, setting=setting).savefig(io.BytesIO(), format="png")

    ours = measure(lambda: rf.write_report(tmp_path), 3)
    report(f"the page of {name}", ours, {"three PNG figures of one setting": seconds(pictures)})
    note(f"The page of {name} takes {(tmp_path / 'report.html').stat().st_size / 1e6:.1f} MB.")
