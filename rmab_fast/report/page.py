"""A run as one HTML page that needs no other file and no network."""

import base64
import json
import zlib
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rmab_fast.errors import InputError
from rmab_fast.report.page_data import page_data
from rmab_fast.report.selection import Selection, Source
from rmab_fast.study.paths import output_file
from rmab_fast.tabular import text_of
from rmab_fast.words import rounded

MOST_CELLS = 10_000


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


class _Arrays:
    """Gathers arrays as doubles in one buffer, each once, and leaves their places in the JSON."""

    def __init__(self) -> None:
        self.buffer, self._places = bytearray(), dict[int, dict[str, Any]]()

    def plain(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if id(value) not in self._places:
                self._places[id(value)] = {"$array": [len(self.buffer), value.size, len(value)]}
                self.buffer += value.astype("<f8").tobytes()
            return self._places[id(value)]
        if isinstance(value, dict) or hasattr(value, "_asdict"):
            fields = value if isinstance(value, dict) else value._asdict()
            return {name: self.plain(item) for name, item in fields.items()}
        if isinstance(value, list | tuple):
            return [item if isinstance(item, str | int) else self.plain(item) for item in value]
        return value


def write_report(run: Source, path: str | PathLike[str] | None = None, /, **where: Any) -> Path:
    """Write a run's page to `path`, by default report.html in its folder, and give the path.

    `where` keeps only the cells with these parameters, such as `policy="greedy"`.
    """
    cells = Selection(run, **where)
    path = output_file(path or cells.run.path / "report.html", ".html", ".htm")
    if len(cells) > MOST_CELLS:
        raise InputError(
            f"a page holds {MOST_CELLS:,} cells, not {len(cells):,}: pick some by their "
            "parameters, as in --where horizon=500"
        )
    data, arrays = page_data(cells), _Arrays()
    text = json.dumps(arrays.plain(data), allow_nan=False)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rmab_fast.report", "web"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"text": text_of, "rounded": rounded}
    page = environment.get_template("page.html").render(
        run=cells.run,
        where=where,
        replications=sorted(data["replications"]),
        packed={
            "plotly": _packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes()),
            "data": _packed(text.encode()),
            "arrays": _packed(bytes(arrays.buffer)),
        },
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path
