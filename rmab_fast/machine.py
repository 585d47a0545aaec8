"""The memory and the processors that this job may use.

SLURM, systemd and containers limit a control group, and any group above it may have a limit too.
The libraries that read such limits look only at the top group, which is right only in a container.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MOUNT, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Those of this process's control group and the groups above it, in versions 1 and 2."""
    lines = ["0::/", f"1:{controller}:/"]
    with suppress(OSError):
        lines += _OWN_GROUPS.read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(group).relative_to("/")
            yield from (
                _MOUNT / (controllers and controller) / path for path in (own, *own.parents)
            )


def _least(controller: str, *layouts: tuple[str, ...]) -> float:
    """The tightest limit. Each layout names files that hold a limit, then any period it is for."""
    limits = [math.inf]
    for folder in _folders(controller):
        for files in layouts:
            with suppress(OSError, ValueError):  # an unlimited group says "max" or -1
                limit, *period = map(int, " ".join((folder / f).read_text() for f in files).split())
                limits += [limit / math.prod(period)] * (limit > 0)
    return min(limits)


@cache
def memory_limit() -> float:
    """In bytes."""
    import psutil

    return min(
        psutil.virtual_memory().total, _least("memory", ("memory.max",), ("memory.limit_in_bytes",))
    )


@cache
def cpu_quota() -> float:
    """In processors, or infinity. Numba heeds the processors that it may run on, but no quota."""
    return _least("cpu", ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
