"""Settings objects spelled on a command line, as `kind:name=value,name=value`.

A value with commas is a list, and JSON spells a list of lists. The first setting may go unnamed
(`bernoulli:0.8,0.2`), and a dot reaches into a nested part (`drift=trend,drift.end=0,1`). A
user's own class or decorated function has the kind `file.py:name`.
"""

import json
import re
from pathlib import Path
from types import NoneType
from typing import Any, get_origin

from rmab_fast.errors import InputError, unknown
from rmab_fast.model.annotations import options, part_type
from rmab_fast.model.spec import Spec, canonical, validated
from rmab_fast.model.user_files import with_code

_NAME = re.compile(r"(?:^|,)\s*([A-Za-z][\w.-]*)\s*=")


def _value(name: str, text: str, annotation: Any) -> Any:
    """Entries stay text: validation converts them, so an arm named 1 keeps its name."""
    text, types = text.strip(), {get_origin(o) or o for o in options(annotation)} - {NoneType}
    if text.startswith("["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} = {text[:60]}: should be a JSON list ({error})") from None
    if types - {part_type(annotation)} == {tuple} or (tuple in types and "," in text):
        return [entry.strip() for entry in text.split(",")]
    return text


def _table(base: type[Spec], kind: str, pairs: list[tuple[str, str]]) -> dict[str, Any]:
    # A function's arguments are settings too, so it is found before they are read.
    named = {"kind": kind.strip()} | {n: text for n, text in pairs if n == "score"}
    if canonical(kind) == "custom" and "score" not in named and pairs and not pairs[0][0]:
        named["score"] = pairs[0][1]
        pairs = pairs[1:]
    table = with_code(named, Path.cwd())
    chosen, pairs = base.take_kind(table), [pair for pair in pairs if pair[0] not in named]
    settings = {name: annotation for name, (_, annotation) in chosen.settings().items()}
    if pairs and not settings:
        raise InputError(f"{chosen.kind} takes no settings")
    names = {"": next(iter(settings), "")} | {canonical(name): name for name in settings}
    given: dict[str, dict[str, str]] = {}
    for path, text in pairs:
        first, _, rest = path.partition(".")
        if canonical(first) not in names:
            raise unknown(f"{chosen.kind} setting", first, settings)
        name = names[canonical(first)]
        if rest in given.setdefault(name, {}):
            raise InputError(f"{chosen.kind} setting {path!r} is given twice")
        given[name][rest] = text
    table["kind"] = chosen
    for name, texts in given.items():
        part = part_type(settings[name])
        numbers = set(texts) == {""} and not re.fullmatch(r"\s*[A-Za-z][^,]*", texts[""])
        takes_list = any(get_origin(option) is tuple for option in options(settings[name]))
        if part and not (numbers and takes_list):
            table[name] = _table(part, texts.pop("", part.kind), list(texts.items()))
        elif inner := set(texts) - {""}:
            raise InputError(f"{name}.{inner.pop()}: {name} has no settings of its own")
        else:
            table[name] = _value(name, texts[""], settings[name])
    return table


def spelled(flag: str, text: str | None, annotation: Any) -> Any:
    """The value of a flag: a settings object, a list or a number. `none` leaves a part out."""
    base = part_type(annotation)
    if text is None or (canonical(text) == "none" and NoneType in options(annotation)):
        return validated(flag, None, annotation)
    if base is None:
        return validated(flag, _value(flag, text, annotation), annotation)
    kind, _, settings = text.partition(":")
    if kind.endswith(".py"):  # a user's own, as file.py:name:settings
        name, _, settings = settings.partition(":")
        kind = f"{kind}:{name}"
    if not base.abstract and canonical(kind) != canonical(base.kind):
        kind, settings = base.kind, text  # it has only one kind, which need not be named
    unnamed, *parts = _NAME.split(settings)
    pairs = [("", unnamed)] if unnamed.strip() else []
    pairs += zip(parts[::2], parts[1::2], strict=True)
    try:
        return base.from_dict(_table(base, kind, pairs))
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None
