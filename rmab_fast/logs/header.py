"""Which row of a table is its header, and which columns make the log."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.spec import canonical

HEADER_ROWS = 100
"""How far down the header may be."""
PER_ARM = "propensity of "
"""The role of a column that may hold one arm's propensities is this, and then the arm's name."""
FILTER = "filter on "
"""The role of a column that selects or groups rows is this, and then its title as given."""

_PEOPLE = ("subject", "user", "visitor", "participant", "patient", "customer")
# The usual titles of each column. Titles that share a string are rivals, and a file may hold only
# one of them. A later string counts only if the file has no title from an earlier one.
_TITLES = {
    "arm": ("arm treatment variant action group condition", "variation"),
    "reward": (
        "reward outcome response conversion converted success",
        "successes conversions mean",
    ),
    "time": ("round", "t", "timestamp", "datetime", "time", "date"),
    "batch": ("batch wave",),
    "propensity": ("propensity probability pscore", "propensity_score"),
    "count": (
        "count n total trials samples sample_size impressions sessions visits views exposures "
        + " ".join(f"{noun}s n_{noun}s num_{noun}s total_{noun}s" for noun in _PEOPLE),
    ),
    "sd_column": ("sd std stdev stddev standard_deviation",),
    "feedback": (),
    "subject": (*(f"{noun}_id" for noun in _PEOPLE), *_PEOPLE),
    "experiment": ("experiment experiment_id experiment_name test_id",),
    # Only rows of counts use these two.
    "failures": ("failures", "failure"),
    "period": ("day", "week", "month", "period"),
}
_NEEDED = ("arm", "reward")
# Rivals for these roles matter only in rows of counts, so they are passed on as "count 2".
_OF_COUNTS = ("count", "sd_column")


def how_to_name(role: str) -> str:
    return f"--{role.replace('_', '-')}, or {role}= in read_log"


class Titles(NamedTuple):
    """The titles that a user `gave` by role, with "none" for no column, and those to filter on."""

    gave: dict[str, str]
    filters: Sequence[str] = ()

    def ignores(self, role: str) -> bool:
        return role not in _NEEDED and canonical(self.gave.get(role, "")) == "none"

    def _choices(self, role: str) -> list[list[str]]:
        if role in self.gave:
            return [] if self.ignores(role) else [[self.gave[role]]]
        return [rivals.split() for rivals in _TITLES[role]]

    def _candidates(self, role: str, cells: list[str]) -> list[int]:
        # A title that the user gave is not free for another role, but a time may be a batch too.
        shared = {role, "batch"} if role == "time" else {role}
        taken = {canonical(title) for other, title in self.gave.items() if other not in shared}
        filters = set(map(canonical, self.filters))
        for rivals in self._choices(role):
            free = set(map(canonical, rivals)) - (set() if role in self.gave else taken)
            if found := [i for i, cell in enumerate(cells) if cell in free]:
                return [i for i in found if cells[i] not in filters] or found
        return []

    def _per_arm(self, row: list[str]) -> dict[str, int]:
        for stem in (stem for rivals in self._choices("propensity") for stem in rivals):
            pattern = re.compile(rf"(?is)\s*{re.escape(stem.rstrip('_ .'))}[_ .]\s*(\S.*?)\s*")
            matches = enumerate(map(pattern.fullmatch, row))
            if each := {PER_ARM + match[1]: i for i, match in matches if match}:
                return each
        return {}

    def _header(self, rows: list[list[str]]) -> int:
        """The first row with the arm's and the reward's titles, or else the most like a header."""
        for i, row in enumerate(rows):
            cells = list(map(canonical, row))
            if all(self._candidates(role, cells) for role in _NEEDED):
                return i
        words = [sum(cell.strip()[:1].isalpha() for cell in row) for row in rows]
        numbers = [any(cell.strip()[:1].isdigit() for cell in row) for row in rows]
        return max(range(len(rows)), key=lambda i: (words[i] > 1, not numbers[i], words[i]))

    def pick(self, rows: list[list[str]]) -> tuple[int, dict[str, int]]:
        """Which of the first rows is the header, and the place of each column to read, by role."""
        if not rows:
            raise InputError("the sheet is empty")
        row = rows[above := self._header(rows)]
        cells, places = list(map(canonical, row)), self._per_arm(row)
        for role in _TITLES:
            found = self._candidates(role, cells)
            wanted = role in _NEEDED or (role in self.gave and not self.ignores(role))
            if wanted and not found and not any(name.startswith(role) for name in places):
                titles = " or ".join(repr(t) for rivals in self._choices(role) for t in rivals)
                raise InputError(
                    f"no {role.removesuffix('_column')} column: none is titled {titles}. Name it "
                    f"with {how_to_name(role)}. The likeliest header holds "
                    f"{', '.join(repr(cell[:40]) for cell in row[:30] if cell)}"
                )
            if len(found) > 1 and role in _OF_COUNTS:
                places[f"{role} 2"] = found[1]
            elif len(found) > 1 and (wanted or role in ("time", "batch", "propensity")):
                raise ambiguous(role, [row[i].strip() for i in found])
            places |= {role: found[0]} if found else {}
        time = places.get("time")
        if "time" not in self.gave and time is not None and cells[time] == "time":
            places |= {"date": cells.index("date")} if "date" in cells else {}
        for title in self.filters:
            if cells.count(canonical(title)) != 1:
                raise unknown(
                    "column", title, (cell for cell in row if cell and row.count(cell) < 2)
                )
            places[FILTER + title] = cells.index(canonical(title))
        return above, places


def ambiguous(role: str, titles: list[str]) -> InputError:
    return InputError(
        f"the {role.removesuffix('_column')} column is ambiguous: the header has "
        f"{' and '.join(map(repr, titles))}. Name one with {how_to_name(role)}"
    )
