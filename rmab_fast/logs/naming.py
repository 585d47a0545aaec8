"""The arms' names and order, from what a log mentions and what its user declares."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator, Field

from rmab_fast.errors import InputError
from rmab_fast.model.control import control_among
from rmab_fast.model.spec import MAX_ARMS, Count
from rmab_fast.spreadsheet import inert

_Name = Annotated[str, BeforeValidator(lambda name: str(name).strip()), Field(min_length=1)]
_Names = Annotated[tuple[_Name, ...], Field(min_length=1, max_length=MAX_ARMS)]
ArmsGiven = Annotated[Count, Field(le=MAX_ARMS)] | _Names

_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def unmarked(text: str) -> str:
    """A cell without the mark that `inert` adds."""
    return text[1:] if text.startswith("'") and inert(text[1:]) == text else text


def _plain(text: str) -> str:
    """Without the ".0" that a data frame adds to an arm's number."""
    text = unicodedata.normalize("NFC", text)
    return text.removesuffix(".0") if re.fullmatch(r"\d+\.0", text) else text


def folded(text: str) -> str | Fraction:
    """What is left of a name when slips of typing are taken out."""
    words = unicodedata.normalize("NFKC", _plain(unmarked(text))).casefold().split()
    text = "".join(filter(str.isprintable, " ".join(words))).rstrip(".,;:")
    return Fraction(text) if len(text) < 100 and _NUMBER.fullmatch(text) else text


def index_of(text: str, names: tuple[str, ...]) -> int:
    """The arm that `text` names, in any letter case if only one fits; otherwise -1."""
    for spelling in text, _plain(text):
        if spelling in names:
            return names.index(spelling)
    alike = [k for k, name in enumerate(names) if folded(name) == folded(text)]
    return alike[0] if len(alike) == 1 else -1


def arranged(names: Sequence[str]) -> tuple[str, ...]:
    """Numbers in order, and a control first. Other names stay as they come."""
    names = sorted(names, key=float) if all(map(_NUMBER.fullmatch, names)) else list(names)
    return (names.pop(control_among(names)), *names) if names else ()


def order_of(
    found: Sequence[str], given: int | tuple[str, ...] | None, titled: Sequence[str] = ()
) -> tuple[str, ...]:
    """The arms, from the names `found` in time order, and any `titled` columns of propensities."""
    if isinstance(given, tuple):
        if len(set(given)) < len(given):
            raise InputError(f"arms = {given}: should all differ")
        return given
    if titled and all(index_of(name, tuple(titled)) >= 0 for name in found):
        # Where the rows spell an arm otherwise than its title does, their spelling is kept.
        own = {index_of(name, tuple(titled)): name for name in found}
        names = arranged(
            [t if t in found else _plain(own[k]) if k in own else t for k, t in enumerate(titled)]
        )
    else:
        spelled: dict[str | Fraction, str] = {}
        for name in map(_plain, found):
            if (other := spelled.setdefault(folded(name), name)) != name:
                raise InputError(
                    f"{other!r} and {name!r} may be one arm or two: list the arms' names with "
                    "--arms, or arms="
                )
        names = arranged(list(spelled.values()))
    if given is None or given == len(names):
        return names
    if set(names) <= set(indices := tuple(map(str, range(given)))):
        return indices
    raise InputError(
        f"the log has {len(names)} arms ({', '.join(names[:10])}), not {given}: list the arms' "
        "names with --arms, or arms="
    )
