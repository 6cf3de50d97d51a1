"""Random streams on the host. Each is named by the seed, a purpose and global ids, never by a rank."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def stream_key(*name: int | str) -> int:
    return int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=8).digest(), "little")


def uniforms(key: int, positions: range) -> NDArray[np.float64]:
    """A stretch of a stream, strictly between 0 and 1, on the 32-bit grid of the devices' draws."""
    skipped = positions.start % 4  # the counter moves once for every four numbers
    bits = np.random.Philox(key=key, counter=positions.start // 4).random_raw(skipped + len(positions))
    return ((bits[skipped:] >> np.uint64(32)) + 0.5) * 2.0**-32


def generator(key: int) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=key))
