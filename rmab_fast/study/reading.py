"""Read a study file."""

import tomllib
from pathlib import Path
from typing import Any

from rmab_fast.errors import InputError
from rmab_fast.model.user_files import with_code

_MAX_BYTES = 100 << 20


def read_table(path: Path) -> dict[str, Any]:
    """The file's settings, with the code that it names from modules beside it."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"a study file can have {_MAX_BYTES >> 20} MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return with_code(tomllib.loads(text), path.absolute().parent)
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text: save it with the encoding UTF-8") from None
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = str(error).rpartition("(at line ")[2].partition(",")[0]
        line = text.split("\n")[int(place) - 1].strip()[:80] if place.isdigit() else ""
        raise InputError(f"not valid TOML: {error}{line and f': {line!r}'}") from None
