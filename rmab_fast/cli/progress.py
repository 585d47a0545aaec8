"""Progress on stderr, shown only once work turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0


class _Line(event.Listener):
    """One line that a terminal rewrites in place, and that a log file gets now and then."""

    def __init__(self, label: str) -> None:
        self.label, self.began, self.terminal = label, time.monotonic(), sys.stderr.isatty()
        self.due, self.compiling = self.began + _QUIET_SECONDS, False

    def _show(self, text: str) -> None:
        print(
            f"\r\x1b[K{text}" if self.terminal else f"{text}\n", end="", file=sys.stderr, flush=True
        )

    def on_start(self, _: event.Event) -> None:
        if not self.compiling:
            self._show("compiling; kernels are cached for later runs")
        self.compiling = True

    def on_end(self, _: event.Event) -> None:
        pass

    def __call__(self, share: float) -> None:
        if (now := time.monotonic()) >= self.due:
            self._show(f"{self.label}: {share:.0%} after {now - self.began:.0f} s")
            self.due = now + (0.2 if self.terminal else _LOG_SECONDS)
            self.compiling &= not self.terminal


@contextmanager
def progress(label: str) -> Iterator[Callable[[float], None]]:
    """Give a function to call with the share that is done. Compiling is announced too."""
    line = _Line(label)
    try:
        with event.install_listener("numba:compile", line):
            yield line
    finally:
        if line.terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
