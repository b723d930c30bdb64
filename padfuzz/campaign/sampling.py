"""Fixed samples of a campaign's cases, which are the same in every job and shard."""

import zlib


def is_sampled(number: int, one_in: int) -> bool:
    """Whether a case is in a fixed sample of one in so many.

    The number is hashed because a shard takes every N-th case, and must still get its share of the sample.
    """
    return zlib.crc32(str(number).encode()) % one_in == 0
