"""The error raised for bad input, and the wording that its messages share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message names the field, the value and what is valid."""


def unknown(what: str, value: object, choices: Iterable[str]) -> InputError:
    """The error for a name outside `choices`, with the nearest valid one."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(str(value).lower(), valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {what} {value!r}.{hint} Valid choices: {', '.join(valid)}")


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put `place` before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
