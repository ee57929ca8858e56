# SplitMix64. A stream is one 64-bit word, so every source of randomness can own one.
from libc.stdint cimport uint32_t, uint64_t

from .fastmath cimport fast_log2


cdef inline uint64_t next_bits(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = stream[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint32_t quick_bits(uint64_t* stream) noexcept nogil:
    """The top half of a linear congruential step, for the two table look-ups of every frame."""
    stream[0] = stream[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return stream[0] >> 32


cdef inline uint64_t substream(uint64_t key, uint64_t label) noexcept nogil:
    cdef uint64_t mixed = next_bits(&key) ^ label
    return next_bits(&mixed)


cdef inline double uniform(uint64_t* stream) noexcept nogil:
    """On [0, 1)."""
    return <long long>(next_bits(stream) >> 11) * (1.0 / 9007199254740992.0)


cdef inline int below(uint64_t* stream, int count) noexcept nogil:
    return <int>(((next_bits(stream) >> 32) * <uint64_t>count) >> 32)


cdef inline double exponential(uint64_t* stream) noexcept nogil:
    cdef float unit = <float><long long>((next_bits(stream) >> 16) + 1) / <float>(1LL << 48)
    return -0.6931471805599453 * fast_log2(unit)


cdef inline int poisson(uint64_t* stream, double mean) noexcept nogil:
    cdef int count = 0
    mean -= exponential(stream)
    while mean > 0:
        count += 1
        mean -= exponential(stream)
    return count


cdef inline int holding_ticks(uint64_t* stream, double mean_ticks) noexcept nogil:
    """A memoryless duration of one tick or more."""
    return 1 + <int>(exponential(stream) * (mean_ticks - 0.5))
