# What the air interface adds to a job's time in its queue: whole slots, processing, and HARQ.
from libc.stdint cimport uint64_t

from .adaptation cimport widened
from .config cimport Air, Config
from .fastmath cimport fast_log2, higher, lower
from .jobs cimport Job, job_time_s, job_user
from .random cimport next_bits
from .state cimport Collisions, Scratch


cdef inline float whole_slots(float slots) noexcept nogil:
    """Rounded up. Callers stay far below 2^31."""
    cdef float below = <float><int>slots
    return below + (below < slots)


cdef inline float whole_groups_s(const Air* air, float mbit, float seconds_per_mbit) noexcept nogil:
    """Airtime is granted in groups of resource blocks, and the last one is padded."""
    cdef float work_s = (mbit + air.header_mbit) * seconds_per_mbit
    cdef float groups = work_s * air.groups_per_s
    return whole_slots(groups) * air.group_s if 0 < groups < <float>1e6 else work_s


cdef inline float collided_rounds(
    const Config* config, const Collisions* collisions, int user, float blocks, float luck
) noexcept nogil:
    """Bursts last several slots, so a job's blocks tend to be hit together."""
    cdef float any_hit = widened(
        collisions.hit[user], <float>1 + config.adaptation.per_block * (blocks - <float>1))
    cdef float lost = collisions.exposed[user] * any_hit, again = collisions.again[user]
    return (luck < lost) + (luck < lost * again) + (luck < lost * again * again)


cdef inline float crowded_slots(float crowded, float luck) noexcept nogil:
    """Each further slot is half as likely."""
    return (luck < crowded) + (2 * luck < crowded) + (4 * luck < crowded)


cdef inline float air_delay_s(
    const Config* config, const Scratch* scratch, int s, Job job, float mbit, uint64_t key,
    float queued_s, float on_air_s, float crowded,
) noexcept nogil:
    """The job was sent in the last `on_air_s` of `queued_s`.

    A lost block is sent again a round trip later. Only the blocks of the last round trip can hold
    the job up, and the unluckiest of them does. `crowded` is the chance that a job's turn is
    taken by retransmissions, which go first whatever the quotas.
    """
    cdef const Air* air = &config.air
    if not air.slots_per_s:
        return air.processing_s
    cdef float arrival = job_time_s(job) * air.slots_per_s
    cdef float waited = lower(queued_s * air.slots_per_s, 1e6), sent = waited
    cdef float on_air = lower(on_air_s * air.slots_per_s, 1e6), last = lower(on_air, air.harq_slots)
    cdef float rounds = 0, groups
    cdef int user = job_user(job)
    key ^= job
    cdef uint64_t bits = next_bits(&key), more
    if config.is_lte:
        more = next_bits(&key)
        # The last blocks' retransmissions follow the job. A part of a group is granted whole, in
        # a matching part of the slots, so the last group comes early by a random part of its turn.
        groups = higher(whole_groups_s(air, mbit, scratch.seconds_per_mbit[user]) * air.groups_per_s, 1)
        sent -= last * scratch.collisions.repeated[user]
        sent = higher(sent - on_air / groups * <float><int>(more & 0xFFFF) * <float>(1.0 / 65536), 1)
        sent += crowded_slots(crowded, <float><int>(more >> 16 & 0xFFFF) * <float>(1.0 / 65536))
        last = lower(last + config.slice[s].trailing_slots, air.harq_slots)
        rounds = collided_rounds(config, &scratch.collisions, user, higher(last, 1),
                                 <float><int>(more >> 40) * <float>(1.0 / (1 << 24)))
    cdef float slots = whole_slots(arrival) - arrival + whole_slots(sent) - waited

    cdef int blocks = <int>whole_slots(higher(last, 1))
    cdef float luck = <float><long long>((bits >> 24) + 1) * <float>(1.0 / (1LL << 40))
    rounds = higher(rounds, whole_slots(higher(
        (fast_log2(luck) - air.log2_any_lost[blocks]) * air.rounds_per_log2, 0)))
    cdef uint64_t place = bits & 0xFFFF
    if config.is_lte:  # of a run of lost blocks, it is the last that counts
        place = place * place >> 16
    cdef int slots_before_last = place * blocks >> 16
    slots += higher(rounds * air.harq_slots - slots_before_last, 0)
    return slots * air.slot_s + air.processing_s
