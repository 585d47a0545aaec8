"""Tables for people to read, and the mixin that lets an answer be shown and converted as one."""

import html
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

MISSING = "-"
MOST_ROWS = 60
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[*"}  # they would extend the row's `\\`
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Estimate(NamedTuple):
    """An estimate and its Monte Carlo standard error. As text, both end at its second digit."""

    estimate: float
    mcse: float

    @classmethod
    def of(cls, values: Any) -> Self:
        """The mean over replications."""
        spread = np.std(np.subtract(values, values[0], dtype=float), ddof=1)  # 0 for a constant
        return cls(float(np.mean(values)), float(spread) / math.sqrt(len(values)))

    @classmethod
    def share(cls, count: int, replications: int) -> Self:
        share = int(count) / replications
        return cls(share, math.sqrt(share * (1 - share) / (replications - 1)))

    @classmethod
    def quantile(cls, values: Any, level: float) -> Self:
        """Its error is half the distance between the quantiles one binomial error either side."""
        step = math.sqrt(level * (1 - level) / len(values))
        levels = np.clip([level - step, level, level + step], 0, 1)
        low, middle, high = np.quantile(values, levels, method="inverted_cdf")
        return cls(float(middle), float(high - low) / 2)

    def __str__(self) -> str:
        value, error = self
        if value is None or not math.isfinite(value) or not error:
            return text_of(value)
        if not math.isfinite(error):
            return f"{text_of(value)} ± ?"
        decimals = 1 - math.floor(math.log10(float(f"{error:.2g}")))
        if decimals > 9 or abs(value) >= 1e15:
            return f"{value:.4g} ± {error:.2g}"
        return f"{value:z,.{max(decimals, 0)}f} ± {error:,.{max(decimals, 0)}f}"


def text_of(value: Any) -> str:
    """One entry of a table. Control characters are spelled out, so a terminal obeys none."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, float):
        return f"{value:z,.4g}" if not 1e4 <= abs(value) < 1e15 else f"{value:,.0f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _latex(value: Any) -> str:
    text = text_of(value)
    if not isinstance(value, Estimate | float | int) or text in (MISSING, "True", "False"):
        return text.translate(_LATEX)
    text = text.replace(",", "{,}").replace("±", r"\pm").replace("inf", r"\infty")
    return "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text) + "$"


def markdown_text(value: Any) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text_of(value))


def _html(value: Any) -> str:
    # A notebook would typeset what lies between two dollar signs, unless they are apart.
    return html.escape(text_of(value)).replace("$", "<span>$</span>")


class Table(NamedTuple):
    """Rows of text, numbers, `Estimate`s or None. `str` aligns them, numbers to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""

    def __str__(self) -> str:
        columns = []
        for name, *values in zip(self.header, *self.rows, strict=True):
            texts = list(map(text_of, (name, *values)))
            width = max(map(len, texts))
            pad = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
            columns.append([pad(texts[0], width), "-" * width, *(pad(t, width) for t in texts[1:])])
        lines = ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]
        return "\n".join([text_of(self.title), *lines] if self.title else lines)

    def shortened(self, most: int = MOST_ROWS) -> "Table":
        """Its first rows, under a title that says so if any are left out."""
        if len(self.rows) <= most:
            return self
        title = f"{self.title} (the first {most} of {len(self.rows):,} rows)"
        return Table(self.header, self.rows[:most], title)

    def _written(self, write: Callable[[Any], str]) -> tuple[list[list[str]], list[bool]]:
        """The header and the rows as text, and whether each column holds words."""
        columns = zip(self.header, *self.rows, strict=True)
        wordy = [any(isinstance(value, str) for value in values) for _, *values in columns]
        return [list(map(write, row)) for row in (self.header, *self.rows)], wordy

    def to_markdown(self) -> str:
        (header, *rows), wordy = self._written(markdown_text)
        rule = [":--" if left else "--:" for left in wordy]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([f"**{markdown_text(self.title)}**\n"] * bool(self.title) + lines)

    def to_latex(self) -> str:
        """A `tabular`, under its title as a comment. It needs the package booktabs."""
        cells, wordy = self._written(_latex)
        header, *rows = (" & ".join(row) + r" \\" for row in cells)
        begin = r"\begin{tabular}{" + "".join("l" if left else "r" for left in wordy) + "}"
        lines = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        return "\n".join([f"% {text_of(self.title)}"] * bool(self.title) + lines)

    def _repr_html_(self) -> str:
        (header, *rows), wordy = self._written(_html)

        def line(tag: str, texts: list[str]) -> str:
            cells = (
                f'<{tag} style="text-align:{"left" if left else "right"}">{text}</{tag}>'
                for text, left in zip(texts, wordy, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<caption>{_html(self.title)}</caption><thead>{line('th', header)}</thead>"
        return f"<table>{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"


class Tabular:
    """An answer that a notebook shows as tables, and that converts and exports in one call.

    A subclass gives `to_arrow`, and may lay itself out better in `tables`. Both may take
    arguments, which the other methods pass on.
    """

    def to_arrow(self, *args: Any, **options: Any) -> "pa.Table":
        """Its numbers, unrounded."""
        raise NotImplementedError

    def tables(self, *args: Any, **options: Any) -> Sequence[Table]:
        """Its numbers, laid out for reading."""
        columns = self.to_arrow(*args, **options).to_pydict()
        return [Table(list(columns), list(zip(*columns.values(), strict=True)))]

    def to_pandas(self, *args: Any, **options: Any) -> "pd.DataFrame":
        """The table of `to_arrow`, in pandas."""
        return self.to_arrow(*args, **options).to_pandas()

    def to_polars(self, *args: Any, **options: Any) -> "pl.DataFrame":
        """The table of `to_arrow`, in Polars."""
        import polars as pl

        return pl.DataFrame(self.to_arrow(*args, **options))

    def to_markdown(self, *args: Any, **options: Any) -> str:
        """Its `tables` in Markdown, each estimate with its error."""
        return "\n\n".join(table.to_markdown() for table in self.tables(*args, **options))

    def to_latex(self, *args: Any, **options: Any) -> str:
        """Its `tables` in LaTeX, each estimate with its error. They need the package booktabs."""
        return "\n\n".join(table.to_latex() for table in self.tables(*args, **options))

    def _preview(self) -> Sequence[Table]:
        """What a notebook shows. A large answer can make this cheaper than all its `tables`."""
        return [table.shortened() for table in self.tables()]

    def _heading(self) -> str:
        """What a notebook shows above the tables."""
        return repr(self)

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in self._preview())
        return f"<p>{'<br>'.join(map(_html, self._heading().splitlines()))}</p>{tables}"
