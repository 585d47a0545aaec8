"""The secret seed of a real experiment."""

import hashlib
import secrets
from functools import lru_cache

_GUESSABLE = 2**48  # a computer can try every smaller seed against a log's arms


def fresh_seed() -> int:
    """A seed from the operating system's randomness."""
    return _GUESSABLE + secrets.randbelow(2**63 - _GUESSABLE)


def is_guessable(seed: int) -> bool:
    return seed < _GUESSABLE


@lru_cache(maxsize=16)
def fingerprint(seed: int, salt: str) -> str:
    """Enough to catch a mistyped seed, and of no help in finding one.

    It is salted and slow (scrypt, RFC 7914), so a guess costs far more to test against it than
    against the log's arms. It has 16 bits, so one seed in 65,536 shares it.
    """
    cost = {"n": 2**15, "r": 8, "p": 1, "maxmem": 2**26}
    return hashlib.scrypt(str(seed).encode(), salt=salt.encode(), dklen=2, **cost).hex()
