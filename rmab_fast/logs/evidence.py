"""A log made ready for the methods: its subjects, its periods and the design that it followed."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rmab_fast.errors import InputError
from rmab_fast.inference.logged import Logged
from rmab_fast.inference.periods import design_ends, period_ends, window_length
from rmab_fast.logs.design_check import check_log, rounds_of, with_logged_looks
from rmab_fast.logs.keeping import recalled
from rmab_fast.logs.record import Record
from rmab_fast.logs.setting import Setting, check_rewards
from rmab_fast.model.arms import Family
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log

Numbers = NDArray[np.int64]
_FEWEST_SORTED = 20  # fewer rows may be in order of outcome by chance
_GLANCE = 10_000  # rows that are looked at first, since most logs show there that they are mixed


def _by_subject(log: Log, notes: list[str], merge: bool) -> Log:
    """A subject's rows are not independent, so each subject gives an arm one outcome: its mean."""
    if log.subject is None or log.count is not None:
        return log
    subjects = len(np.unique(log.subject))
    if subjects == len(log):
        return log
    repeats = f"Subjects are repeated: the {len(log):,} rows come from {subjects:,} of them"
    if not merge:
        notes.append(
            f"{repeats}. The intervals take the rows as independent, and may be far too narrow; "
            "without the design, each subject counts once."
        )
        return log
    notes.append(f"{repeats}. Each counts once in an arm, with its mean outcome.")
    keys, arrived = log.subject * log.arms + log.arm, ~np.isnan(log.reward)
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    n, order = np.bincount(place, arrived), np.argsort(first)
    means = np.bincount(place, np.nan_to_num(log.reward)) / np.where(n > 0, n, np.nan)
    return replace(rounds_of(log, first[order]), reward=means[order])


def _family(log: Log, outcomes: NDArray[np.float64], named: Family | None) -> Family:
    """The one that is `named`, or else Bernoulli if every outcome is 0 or 1."""
    if log.count is not None:
        return named or ("bernoulli" if log.sd is None else "gaussian")
    parts = outcomes[:_GLANCE], outcomes[_GLANCE:]
    binary = all(((x == 0) | (x == 1) | np.isnan(x)).all() for x in parts)
    return named or ("bernoulli" if binary else "gaussian")


def _logged_batches(log: Log) -> Numbers | None:
    """Each row's batch, numbered in order of appearance."""
    if log.batch is not None:
        starts = np.flatnonzero(np.r_[True, log.batch[1:] != log.batch[:-1]])
        _, first, place = np.unique(log.batch[starts], return_index=True, return_inverse=True)
        return np.repeat(np.argsort(np.argsort(first))[place], np.diff(starts, append=len(log)))
    if log.count is None:
        return None
    batch, seen = np.zeros(len(log), int), set[int]()
    for row, arm in enumerate(log.arm.tolist()):  # counts start a batch when an arm comes again
        if arm in seen:
            batch[row], seen = 1, set()
        seen.add(arm)
    return batch.cumsum()


def _in_rounds(ends: tuple[int, ...]) -> Numbers:
    return np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))


def _is_sorted_by_outcome(log: Log) -> bool:
    """Whether each arm's outcomes only rise or only fall, as no order in time would have them."""
    for rows in slice(_GLANCE), slice(None):
        arm, reward = log.arm[rows], log.reward[rows]
        order = np.argsort(arm, kind="stable")
        steps = np.diff(reward[order])[np.diff(arm[order]) == 0]
        if (steps > 0).any() and (steps < 0).any():
            return False
    return len(steps) >= _FEWEST_SORTED and bool((np.abs(steps) > 0).any())


def _periods(log: Log, batch: Numbers | None, design: Design | None, notes: list[str]) -> Numbers:
    stops = bool(design and design.stop)
    if not design and log.batch is None:
        if log.count is None and _is_sorted_by_outcome(log):
            notes.append(
                "The rows are sorted by outcome, so they tell nothing of time and are taken as one "
                "period. If the split changed during the experiment, give a time or batch column."
            )
            return np.zeros(len(log), int)
        switches = np.flatnonzero(log.arm[1:] != log.arm[:-1]) + 1
        runs = len(switches) + 1
        few = 1 < runs <= min(log.arms, len(log) // 2)
        if few and runs == np.count_nonzero(np.bincount(log.arm)):
            notes.append(
                "The rows are grouped by arm, so nothing shows that the arms ran at the same time. "
                "If they did, give a time or batch column, or see which assumption fits."
            )
            return _in_rounds((*switches.tolist(), len(log)))
        if batch is None:
            # Where one arm's long run gives way to another's, the two did not run together.
            long = np.diff(switches, prepend=0, append=len(log)) >= window_length(
                len(log), log.arms
            )
            handovers = switches[long[:-1] & long[1:]].tolist()
            return _in_rounds(tuple(sorted({*period_ends(len(log), log.arms), *handovers})))
    if batch is None:
        ends = (
            design_ends(design, log.arms, len(log)) if design else period_ends(len(log), log.arms)
        )
        return _in_rounds(ends)
    looks = np.bincount(batch, log.count).cumsum().astype(int)
    return np.searchsorted(period_ends(log.rounds, log.arms, looks, stops), looks)[batch]


def _record(log: Log, design: Design, setting: Setting, notes: list[str]) -> Record | None:
    """The experiment's record, if there is one and it is of this design."""
    assert log.names
    record = setting.record or (recalled(design, log) if setting.recalls else None)
    if record and (changed := record.differences(design, log.names)):
        notes.append(
            f"Warning: the experiment on record has a different {', '.join(changed)}, so the "
            "record is not used."
        )
        return None
    notes += record.departures(log) if record else []
    if record and design.stop and (end := record.ending):
        why = "at its horizon" if end["decision"] == "horizon" else f"for {end['decision']}"
        notes.append(
            f"By its record the trial ended {why} after round {record.settled:,}, and chose "
            f"{record.names[end['chosen']]}."
        )
    return record


def evidence(log: Log, setting: Setting) -> tuple[Logged, list[str]]:
    """The log as methods read it, checked against any design, and notes on its rows."""
    notes, design = list(getattr(log, "notes", ())), setting.design
    log = _by_subject(log, notes, merge=design is None)
    missing = np.isnan(log.reward)
    if missing.all():
        raise InputError("the log has no outcomes to analyse")
    steers = setting.policy_family
    counted = steers if steers in ("poisson", "exponential") else None
    named = setting.family or (counted if log.feedback is None else None)
    family = _family(log, log.reward, named)
    check_rewards(log, named)
    arms, record = setting.logged_arms(log, family), None
    if design:
        seen = log if log.feedback is None else replace(log, reward=log.feedback, sd=None)
        check_rewards(seen, steers)
        known = (
            arms if seen is log else setting.logged_arms(log, _family(seen, seen.reward, counted))
        )
        design = design.resolve(known.known)
        record = _record(log, design, setting, notes)
    if pending := int(missing.sum()):
        if not (design and log.rounds == design.horizon) and not (record and record.ending):
            log = rounds_of(log, slice(len(log) - int(missing[::-1].argmin())))
        notes.append(
            f"Left out {pending:,} row{'s' * (pending > 1)} with a pending outcome, which is safe "
            "only if being pending has nothing to do with the outcome."
        )
    end, batch = log.rounds, _logged_batches(log)
    if design:
        log, design, end = check_log(log, with_logged_looks(design, log, batch), notes, record)
        if design.batches and log.count is None:  # the design's own batches decide
            log, batch = replace(log, batch=None), design.batch_of(log.arms, len(log))
    period = _periods(log, batch, design, notes)
    return Logged(log, arms, design, end, setting.seed or 0, period, batch), notes
