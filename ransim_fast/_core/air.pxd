# What the air interface adds to a job's time in its queue: whole slots, processing, and HARQ.
from libc.stdint cimport uint64_t

from .config cimport Air
from .fastmath cimport fast_log2, higher, lower
from .jobs cimport Job
from .random cimport next_bits


cdef inline float whole_slots(float slots) noexcept nogil:
    """Rounded up. Callers stay far below 2^31."""
    cdef float below = <float><int>slots
    return below + (below < slots)


cdef inline float air_delay_s(
    const Air* air, Job job, uint64_t key, float in_tick_s, float queued_s, float on_air_s
) noexcept nogil:
    """The job came `in_tick_s` into its tick, and was sent in the last `on_air_s` of `queued_s`.

    Each of its blocks is lost independently, and sent again a round trip later. Only the blocks
    of the last round trip can hold the job up, and the unluckiest of them does.
    """
    if not air.slots_per_s:
        return air.processing_s
    cdef float arrival = in_tick_s * air.slots_per_s
    cdef float waited = lower(queued_s * air.slots_per_s, 1e6)
    cdef float slots = whole_slots(arrival) - arrival + whole_slots(waited) - waited

    cdef int blocks = <int>whole_slots(lower(higher(on_air_s * air.slots_per_s, 1), air.harq_slots))
    key ^= job
    cdef uint64_t bits = next_bits(&key)
    cdef float luck = <float><long long>((bits >> 24) + 1) * <float>(1.0 / (1LL << 40))
    cdef float rounds = whole_slots(higher(
        (fast_log2(luck) - air.log2_any_lost[blocks]) * air.rounds_per_log2, 0))
    cdef int slots_before_last = (bits & 0xFFFF) * blocks >> 16
    slots += higher(rounds * air.harq_slots - slots_before_last, 0)
    return slots * air.slot_s + air.processing_s
