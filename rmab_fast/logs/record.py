"""The record of a running experiment: what each look saw and decided, and the arms it gave.

A log is edited as outcomes come in, so it cannot tell what was known when. Its record can.
docs/running.md describes the lines.
"""

import json
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rmab_fast.engine.follow import History, RuleState
from rmab_fast.errors import InputError
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.study.cell import digest, to_json

Line = dict[str, Any]
_MOST_NAMED = 5
_SLIPS = 0.05


def _listed(items: list[str], count: int) -> str:
    return "; ".join(items) + f"; and {count - len(items):,} more" * (count > len(items))


def _subjects(log: Log, rows: int | None = None) -> list[int]:
    counts = None if log.count is None else log.count[:rows]
    return np.bincount(log.arm[:rows], counts, log.arms).astype(int).tolist()


class Record:
    """A `start`, which names the design and the arms, and an entry for each new answer."""

    def __init__(self, start: Line) -> None:
        self.start, self.names = start, tuple(start["arms"])
        self.entries: list[Line] = []
        self.rulings: dict[int, RuleState] = {}
        self.settled = 0  # the last round whose arm is fixed
        # Rows of the log, with the arm of each; and with an outcome, and when that came in.
        self._placed, self._arm = array("q"), array("q")
        self._seen, self._outcome, self._arrival = array("q"), array("d"), array("q")

    @classmethod
    def of(cls, design: Design, names: tuple[str, ...]) -> "Record":
        spelled = json.loads(to_json(design))
        return cls({"arms": names, "design_hash": digest(spelled), "design": spelled})

    @property
    def ending(self) -> Line | None:
        """The entry that ended the experiment, if there is one."""
        return self.entries[-1] if self.entries and not self.entries[-1]["assigned"] else None

    def add(self, entry: Line) -> None:
        arms, (rounds, outcomes) = entry["found"] + entry["assigned"], entry["arrived"].values()
        end = entry["first"] - 1 + len(entry["assigned"])
        self._placed.extend(range(end - len(arms), end))
        self._arm.extend(arms)
        self._seen.extend(t - 1 for t in rounds)
        self._outcome.extend(outcomes)
        self._arrival.extend([self.settled] * len(rounds))
        if (look := entry["look"]) and look["state"]:
            self.rulings[look["round"]] = {n: np.array(v, float) for n, v in look["state"].items()}
        self.settled = end
        self.entries.append(entry)

    def cut(self, log: Log) -> Line:
        """The part of an entry that tells what the log holds, and the record does not yet."""
        new = np.zeros(len(log), bool) if log.count is not None else ~np.isnan(log.seen)
        new[self._within(log, self._seen)[0]] = False
        rows, outcomes = np.flatnonzero(new), log.seen[new].tolist()
        return {
            "rounds": log.rounds,
            "subjects": _subjects(log),
            "pending": log.pending,
            "found": log.arm[self.settled :].tolist() if log.count is None else [],
            "arrived": {"round": (rows + 1).tolist(), "outcome": outcomes},
        }

    @staticmethod
    def _within(log: Log, rows: Any, *columns: Any) -> list[NDArray[Any]]:
        """Those of these rows that the log has, and their entries. Counts have no such rows."""
        kept = np.array(rows) < (len(log) if log.count is None else 0)
        return [np.array(column)[kept] for column in (rows, *columns)]

    def history(self, log: Log) -> History:
        """An outcome that is new to the record cannot bear on the arms that are already fixed."""
        rows, after = self._within(log, self._seen, self._arrival)
        arrival = np.full(len(log), self.settled)
        arrival[rows] = after
        return History(arrival, self.rulings)

    def given(self, after: int) -> tuple[NDArray[np.int64], NDArray[np.float64] | None]:
        """The arms that it assigned after a round, and their probabilities."""
        arms, chances = [np.empty(0, np.int64)], [np.empty((0, len(self.names)))]
        for entry in reversed(self.entries):
            skipped = max(after + 1 - entry["first"], 0)
            arms.append(np.array(entry["assigned"][skipped:], np.int64))
            if runs := entry["probabilities"]:
                repeats = [run["rounds"] for run in runs]
                chances.append(np.repeat([run["each"] for run in runs], repeats, axis=0)[skipped:])
            if skipped:
                break
        arm, probabilities = np.concatenate(arms[::-1]), np.concatenate(chances[::-1])
        return arm, probabilities if len(probabilities) == len(arm) else None

    def edited(self, log: Log) -> NDArray[np.int64]:
        """The rows whose arms are not those on record."""
        rows, arm = self._within(log, self._placed, self._arm)
        return rows[log.arm[rows] != arm]

    def departures(self, log: Log) -> list[str]:
        """A line for each way in which the log differs from what is on record."""
        notes = []
        if self.ending and log.rounds > self.settled:
            notes.append(f"Warning: the log goes on after the end, at round {self.settled:,}.")
        if len(rows := self.edited(log)):
            arm = dict(zip(self._placed, self._arm, strict=True))
            named = [
                f"round {row + 1:,} has {self.names[log.arm[row]]}, not {self.names[arm[row]]}"
                for row in rows[:_MOST_NAMED].tolist()
            ]
            notes.append(
                "Warning: the log's arms differ from the assignments on record: "
                f"{_listed(named, len(rows))}."
            )
        rows, outcome = self._within(log, self._seen, self._outcome)
        if len(changed := np.flatnonzero(log.seen[rows] != outcome)):
            named = [
                f"round {rows[i] + 1:,} was {outcome[i]:g}" for i in changed[:_MOST_NAMED].tolist()
            ]
            notes.append(
                f"Outcomes have changed since a look saw them: {_listed(named, len(changed))}. "
                "Past decisions stand, and later ones use the log as it is."
            )
        if log.count is not None:
            rows_until = {t: row for row, t in enumerate(log.count.cumsum().tolist(), 1)}
            for entry in (entry for entry in self.entries if entry["rounds"] in rows_until):
                if (now := _subjects(log, rows_until[entry["rounds"]])) != entry["subjects"]:
                    return [
                        *notes,
                        f"Warning: the arms had {entry['subjects']} subjects after round "
                        f"{entry['rounds']:,}, by the record, and the log now gives them {now}.",
                    ]
        return notes

    def assigned(self, log: Log) -> bool:
        """Whether the log holds the arms that it assigned, but for the odd slip."""
        whole = self.settled >= log.rounds and not any(entry["found"] for entry in self.entries)
        return whole and log.count is None and len(self.edited(log)) <= 1 + _SLIPS * len(log)

    def ends_with(self, log: Log) -> bool:
        return bool(self.ending) and log.rounds == self.settled

    def differences(self, design: Design, names: tuple[str, ...]) -> list[str]:
        """The settings in which a resolved design, and its arms, are not those on record."""
        found = ["arms"] * (names != self.names)
        if digest(design) == self.start["design_hash"]:
            return found
        try:  # the hash also changes when a later version has more settings
            own = Design.from_dict(self.start["design"])
        except InputError:
            return [*found, "design"]
        return found + [n for n in Design.settings() if getattr(own, n) != getattr(design, n)]

    def is_continued_by(self, log: Log) -> bool:
        return log.rounds >= self.entries[-1]["rounds"] and not self.departures(log)
