"""Ids and random streams that depend on a name alone, so that no thing disturbs another."""

import random


def slot(*name: object) -> tuple[int, random.Random]:
    """An id and a random stream."""
    rng = random.Random(repr(name))
    return rng.randrange(1, 2**48), rng
