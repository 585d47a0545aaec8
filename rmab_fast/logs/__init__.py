"""Real experiments: read a log, analyse it, and assign the next arms."""

from rmab_fast.logs.allocation import allocate
from rmab_fast.logs.analysis import Findings, analyze
from rmab_fast.logs.assignment import Assignment
from rmab_fast.logs.groups import FindingsByGroup
from rmab_fast.logs.reading import read_log

__all__ = ["Assignment", "Findings", "FindingsByGroup", "allocate", "analyze", "read_log"]
