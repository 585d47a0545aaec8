"""Draw a paper's figures into a folder."""

from collections.abc import Callable, Mapping
from pathlib import Path

from rmab_fast.engine.run import Progress
from rmab_fast.report.style import Figure

Jobs = Mapping[str, Callable[[], Figure]]


def save_figures(jobs: Jobs, folder: Path, progress: Progress | None = None) -> None:
    folder.mkdir(exist_ok=True)
    for done, (name, draw) in enumerate(jobs.items(), 1):
        draw().savefig(folder / f"{name}.png")
        if progress:
            progress(done / len(jobs))
