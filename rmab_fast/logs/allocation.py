"""`allocate`: the next arms of a running experiment, from its log and its record."""

import logging
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from rmab_fast.engine.follow import History, Path, RuleState, follow, last_look, next_look, seen_at
from rmab_fast.errors import InputError
from rmab_fast.logs.assignment import Assignment
from rmab_fast.logs.interim import InterimReport
from rmab_fast.logs.keeping import RecordFile, keeps_none, locked, recalled, record_path, remember
from rmab_fast.logs.reading import as_log, rounds_and_title
from rmab_fast.logs.record import Line, Record
from rmab_fast.logs.seeds import fresh_seed, is_guessable
from rmab_fast.logs.setting import Setting, check_rewards
from rmab_fast.model.design import Design
from rmab_fast.model.log import Log
from rmab_fast.model.part import Context
from rmab_fast.model.stopping import Decision

_warn = logging.getLogger("rmab_fast").warning
_warn_once = cache(_warn)
_DECISIONS = {decision.word: decision for decision in Decision} | {"horizon": Decision.CAP}
_GUESSABLE = "The seed is small enough to guess. Give none to be offered a secret one."
_NEW_RECORD = (
    "The log has no record yet, so {} starts from it as it stands. If the experiment has one "
    "elsewhere, name that with --record."
)
_NOT_SAVED = (
    "This experiment's record lasts only until Python exits. After that a late outcome could undo "
    "a decision, so give allocate a file for it, as in record='trial.jsonl'."
)


def _shows_all_arms(log: Log, design: Design) -> bool:
    """Turns pull each arm before any twice, and shuffled turns pull each by the end."""
    needed = {"turns": log.arms + 1, "shuffled": max(design.opening_rounds(log.arms), log.arms + 1)}
    return log.rounds >= needed.get(design.opening, np.inf)


def _read(source: Any, setting: Setting, reading: dict[str, Any]) -> tuple[Log, Design]:
    """The log, and the design resolved for its arms."""
    assert setting.design
    named = isinstance(source, Log) and (
        bool(source.names) or getattr(source.propensities, "ndim", 0) == 2
    )
    log = as_log(source, setting.arms, reading, allocate)
    declared = setting.arms is not None or getattr(log, "declared", named)
    if not (declared or _shows_all_arms(log, setting.design)):
        raise InputError("the log may not show every arm yet: name them with --arms, or arms=")
    family = setting.family or setting.policy_family or ("gaussian" if setting.sd else None)
    if log.feedback is not None:  # a design file's `family` may be that of the other outcome
        family = setting.policy_family or family
    check_rewards(log if log.feedback is None else replace(log, reward=log.seen, sd=None), family)
    design = setting.design.resolve(setting.logged_arms(log, family).known)
    if log.rounds > design.horizon:
        raise InputError(f"the log has {log.rounds:,} rounds, past the horizon, {design.horizon:,}")
    return log, design


def _seed_needed(record: Record) -> InputError:
    if record.entries:
        return InputError("give the secret seed that this experiment began with (--seed, or seed=)")
    return InputError(
        "a seed is needed, and must be kept secret, since whoever knows it can foresee the arms. "
        f"Here is a fresh one: {fresh_seed()}. Keep it for the whole experiment, and give it as "
        "--seed, RMAB_SEED or seed="
    )


def _filed(file: RecordFile | None, log: Log, design: Design, seed: int | None) -> Record | None:
    """The file's record, if the experiment goes on from it. It may start afresh while the log is
    empty."""
    if not file or not (record := file.record) or not record.entries:
        return None
    assert log.names
    changed = record.differences(design, log.names)
    changed += ["seed"] * (seed is not None and not file.has_seed(seed))
    before = record.entries[-1]["rounds"]
    advice = "If this is another experiment, or an amended one, name a new record with --record"
    if log.rounds < before:
        raise InputError(
            f"the log has {log.rounds:,} rounds, and by {file.path} it had {before:,}. Keep every "
            f"row, with a lost outcome blank. {advice}"
        )
    if changed and log.rounds:
        raise InputError(
            f"the experiment in {file.path} has a different {', '.join(changed)}. {advice}"
        )
    return None if changed else record


def _with_rounds(log: Log, arm: np.ndarray) -> Log:
    """The log with more rounds, whose outcomes are pending."""
    more: dict[str, Any] = {
        "arm": arm,
        "reward": np.nan,
        "feedback": np.nan,
        "sd": np.nan,
        "count": 1,
    }
    columns = {
        name: np.concatenate([column, np.broadcast_to(value, len(arm))])
        for name, value in more.items()
        if (column := getattr(log, name)) is not None
    }
    if log.batch is not None:
        columns["batch"] = np.r_[
            np.unique(log.batch, return_inverse=True)[1], np.full(len(arm), -1)
        ]
    return Log(**columns, names=log.names)


def _look(design: Design, log: Log, path: Path, history: History, t: int) -> Line | None:
    """The latest look that is not after round t."""
    if not (look := last_look(design, log.arms, t)):
        return None
    log = _with_rounds(log, path.arm[len(log) :]) if look > log.rounds else log
    if history.arrival is not None:
        history = History(np.r_[history.arrival, np.zeros(len(log) - len(history.arrival), int)])
    subjects, n, total = seen_at(design, log, look, history)
    return {
        "round": look,
        "subjects": subjects.tolist(),
        "outcomes": n.tolist(),
        "means": (total / np.where(n > 0, n, np.nan)).tolist(),
        "state": {name: row.tolist() for name, row in path.state.items()},
    }


def _shown_drops(log: Log, design: Design) -> dict[int, RuleState]:
    """For a log that has no record, a ruling that keeps out the arms that it gives no more chance.

    Only under a floor does a probability of 0 prove that an arm was dropped.
    """
    look = last_look(design, log.arms, log.rounds - 1)
    floor = design.allocation and np.all(design.allocation.floor)
    if not (look and floor and design.stop and design.stop.drops_arms) or log.count is not None:
        return {}
    if log.propensities is None or log.propensities.ndim == 1 or log.propensities[-1].all():
        return {}
    state = follow(design, log, log.arms, last_look_held=False).state
    last_open = len(log) - (log.propensities[::-1] > 0).argmax(axis=0)
    when = np.maximum(last_open, design.opening_rounds(log.arms))
    return {look: {**state, "dropped": np.where(log.propensities[-1] == 0, when, 0)}}


def _decide(
    log: Log, design: Design, record: Record, until: int, seed: int, waits: bool, notes: list[str]
) -> Line:
    """The entry that takes the experiment on to round `until`, or ends it."""
    whole = _with_rounds(log, record.given(log.rounds)[0]) if record.settled > log.rounds else log
    history, extra = record.history(whole), until - whole.rounds
    if not record.entries:
        history = history._replace(rulings=_shown_drops(log, design))
    held = not (extra or waits)  # the look that follows the new rounds must wait for their outcomes
    path = follow(
        design, whole, log.arms, extra=extra, seed=seed, history=history, last_look_held=held
    )
    arm = path.arm[len(whole) :].tolist()
    chances = [] if path.propensities is None else path.propensities[len(whole) :].tolist()
    # A stop that falls among the new rounds only ends them. It is decided once they are played.
    if arm and path.rounds < until:
        return _decide(log, design, record, path.rounds, seed, waits, notes)
    if path.overruled[1] and not record.entries:
        notes.append(
            "With the outcomes as they are now, the design would have stopped, or dropped an arm, "
            f"after round {path.overruled[0]:,}. The log goes on, so that look is passed over."
        )
    look = _look(design, whole, path, history, path.rounds - (waits or bool(arm)))
    if look and (last := record.entries and record.entries[-1]["look"]):
        look = last if last["round"] == look["round"] else look
    return {
        "design_hash": record.start["design_hash"],
        **record.cut(log),
        "look": look,
        "decision": path.decision.word if arm or path.decision else "horizon",
        "chosen": None if arm else path.chosen,
        "first": whole.rounds + 1,
        "assigned": arm,
        "probabilities": [{"rounds": len(list(run)), "each": p} for p, run in groupby(chances)],
        "notes": notes,
    }


def _report(entry: Line, names: tuple[str, ...], design: Design) -> InterimReport | None:
    """An entry's look. A design that neither stops nor waits for looks has none to speak of."""
    if not (look := entry["look"]) or not (design.stop or design.batches):
        return None
    t, ruling = look["round"], None
    if design.stop:
        state = {name: np.array(row, float) for name, row in look["state"].items()}
        ending = (_DECISIONS[entry["decision"]], entry["chosen"])
        ending = (Decision.CONTINUE, -1) if entry["assigned"] else ending
        ruling = design.stop.describe_look(Context(len(names), design), t, ending, state, names)
    subjects, n, means = (np.array(look[name], float) for name in ("subjects", "outcomes", "means"))
    return InterimReport(t, names, subjects, n, means, ruling)


def _answer(log: Log, design: Design, record: Record, entry: Line, until: int) -> Assignment:
    """The rounds on record from the log's end to `until`, or else the `entry` that ends them."""
    arm, chances = record.given(log.rounds)
    first, rounds = log.rounds + 1 if len(arm) else entry["first"], slice(until - log.rounds)
    arm, batch = arm[rounds], None
    if design.batches:
        batch = design.batch_of(log.arms, first - 1 + len(arm), first - 1) + 1
    return Assignment(
        arm,
        None if chances is None or design.why_no_probabilities() else chances[rounds],
        record.names,
        first,
        batch,
        decision=None if len(arm) else _DECISIONS[entry["decision"]],
        chosen=entry["chosen"],
        look=_report(entry, record.names, design),
    )


def allocate(
    log: Any,
    design: Any,
    *,
    seed: int | None = None,
    arms: Any = None,
    count: Any = None,
    sd: Any = None,
    family: Any = None,
    record: Any = None,
    final: bool = False,
    **reading: Any,
) -> Assignment:
    """The next round's arm, or the rest of the batch, or the next `count` rounds'.

    `log` is a `Log`, whatever `read_log` reads, or None at the start; blank outcomes are pending.
    `design` is a `Design` or the path of its TOML file. Keep one secret `seed` for a whole
    experiment. `arms` gives their names or number, and `sd` and `family` what the policy leaves
    open; nothing is estimated from the log, since the design would then change as it ran.

    An answer once given never changes, since it is added to the experiment's `record`. That is the
    .jsonl file that you name, or else one beside a log that is a file, or else kept until Python
    exits; False neither reads nor keeps one. At the horizon the last look waits for every outcome,
    unless `final` says that the rest are lost.

    Other arguments are as in `read_log`, and so is a `count` that is a column's title; a list
    gives both kinds.
    """
    setting = Setting.of(design, arms=arms, family=family, sd=sd, seed=seed)
    count, reading["count"] = rounds_and_title(count)
    if setting.design is None:
        raise InputError("allocate needs a design")
    seed, path = setting.seed, record_path(log, record, reading)
    in_memory = not (path or keeps_none(record) or seed is None)
    with locked(path) as file:
        log, design = _read(log, setting.with_record(file.record if file else None), reading)
        kept = recalled(design, log, seed) if in_memory else _filed(file, log, design, seed)
        kept = kept or Record.of(design, log.names or ())
        notes = kept.departures(log)
        for note in notes:
            _warn(note)
        if file and log.rounds and not kept.entries:
            notes.append(_NEW_RECORD.format(file.path))
        played, horizon = log.rounds, design.horizon
        count = count or (next_look(design, log.arms, played) - played if design.batches else 1)
        until = min(played + count, horizon)
        if design.stop and played < kept.settled == last_look(design, log.arms, kept.settled):
            until = min(until, kept.settled)  # that look waits for the rounds already given
        waiting = log.pending if played == horizon and not (final or kept.ending) else 0
        # Without the seed a design can still tell that it has ended.
        may_end = played >= kept.settled and (played == horizon or design.stop)
        if seed is None and not may_end:
            raise _seed_needed(kept)
        if kept.ending or (played < horizon and until <= kept.settled):
            entry = kept.entries[-1]
        else:
            entry = _decide(log, design, kept, until, seed or 0, waiting > 0, notes)
            if seed is None and entry["assigned"]:
                raise _seed_needed(kept)
            if not waiting:
                if file:
                    file.append(kept, entry, seed)
                kept.add(entry)
    answer = _answer(log, design, kept, entry, until)
    if in_memory and kept.entries:
        remember(kept, seed or 0)
        if design.stop and log.pending:
            _warn_once(_NOT_SAVED)
    if len(answer.arm) and is_guessable(seed or 0):
        notes = [*notes, _GUESSABLE]
    return replace(answer, waiting=waiting, notes=tuple(notes))
