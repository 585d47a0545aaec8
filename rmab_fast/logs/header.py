"""Which row of a sheet is its header, and which columns make the log."""

import re
from typing import NamedTuple

from rmab_fast.errors import InputError
from rmab_fast.model.spec import canonical

# The usual titles of each column. Of those in a file, the first listed is taken.
_TITLES = {
    "arm": ("arm", "treatment", "variant", "action", "group", "condition"),
    "reward": ("reward", "outcome", "response", "conversion", "converted", "success"),
    "time": ("round", "t", "timestamp", "datetime", "time", "date"),
    "batch": ("batch", "wave"),
    "propensity": ("propensity", "probability", "pscore"),
}
NEEDED = ("arm", "reward")
PER_ARM = "propensity of "
"""The role of one arm's column of propensities is this, and then the arm's name."""


class Titles(NamedTuple):
    """The titles that a user gave. None stands for the usual ones, and "none" for no column."""

    arm: str | None = None
    reward: str | None = None
    time: str | None = None
    batch: str | None = None
    propensity: str | None = None

    def _choices(self, role: str) -> tuple[str, ...]:
        given = getattr(self, role)
        if given is None:
            return _TITLES[role]
        return () if canonical(given) == "none" and role not in NEEDED else (given,)

    def _places(self, row: list[str]) -> dict[str, int]:
        cells = list(map(canonical, row))
        places: dict[str, int] = {}
        # A title that the user gave is not free for another role.
        for role in sorted(self._fields, key=lambda role: getattr(self, role) is None):
            free = [cell if i not in places.values() else None for i, cell in enumerate(cells)]
            if title := next((t for t in map(canonical, self._choices(role)) if t in free), None):
                places[role] = free.index(title)
        if self.time is None and "time" in places and cells[places["time"]] == "time":
            places |= {"date": cells.index("date")} if "date" in cells else {}
        for stem in self._choices("propensity"):
            pattern = re.compile(rf"\s*{re.escape(stem.rstrip('_ .'))}[_ .]+(\S.*)", re.IGNORECASE)
            matches = {i: pattern.fullmatch(cell) for i, cell in enumerate(row)}
            each = {PER_ARM + match[1].strip(): i for i, match in matches.items() if match}
            if len(each) > 1:
                return {role: i for role, i in places.items() if role != "propensity"} | each
        return places

    def pick(self, rows: list[list[str]]) -> tuple[int, dict[str, int]]:
        """The first row that has the arm's and the reward's titles, and the columns' places."""
        found = list(map(self._places, rows))
        ranks = [
            (sum(role in p for role in NEEDED), sum(map(bool, r)))
            for p, r in zip(found, rows, strict=True)
        ]
        complete = [i for i, (needed, _) in enumerate(ranks) if needed == len(NEEDED)]
        if not rows:
            raise InputError("the sheet is empty")
        above = complete[0] if complete else ranks.index(max(ranks))
        places, row = found[above], rows[above]
        for role in self._fields:
            wanted = role in NEEDED or (getattr(self, role) is not None and self._choices(role))
            if wanted and not any(name.startswith(role) for name in places):
                titles = " or ".join(map(repr, self._choices(role)))
                raise InputError(
                    f"no {role} column: none is titled {titles}. "
                    f"Name it with --{role}, or {role}= in read_log. The likeliest header holds "
                    f"{', '.join(repr(cell[:40]) for cell in row[:30] if cell)}"
                )
        for role, place in places.items():
            twins = [cell for cell in row if canonical(cell) == canonical(row[place])]
            if len(twins) > 1 and not role.startswith(PER_ARM):
                raise InputError(f"the {role} column is ambiguous: the header has {twins}")
        return above, places
