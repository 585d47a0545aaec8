"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw 2011): four words from a counter and a key."""

from typing import Any

import numpy as np

from rmab_fast.native.routine import inline

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))


@inline
def philox(key: Any, first: Any, second: Any, third: Any, fourth: Any) -> tuple[Any, Any, Any, Any]:
    """Words sit in 64 bits, whose upper half may hold rubbish: each product masks it off."""
    c0, c1, c2, c3 = np.uint64(first), np.uint64(second), np.uint64(third), np.uint64(fourth)
    k0, k1 = key & _LOW, key >> _HALF
    for _ in range(10):
        left, right = _MULTIPLIERS[0] * (c0 & _LOW), _MULTIPLIERS[1] * (c2 & _LOW)
        c0, c1, c2, c3 = (right >> _HALF) ^ c1 ^ k0, right, (left >> _HALF) ^ c3 ^ k1, left
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return np.uint32(c0), np.uint32(c1), np.uint32(c2), np.uint32(c3)
