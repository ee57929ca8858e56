# What the air interface adds to a job's time in its queue: whole slots, processing, and HARQ.
from libc.math cimport ceilf
from libc.stdint cimport uint64_t

from .adaptation cimport widened
from .config cimport BATCH, Air, Config, whole_vectors
from .fastmath cimport fast_log2, higher, lower
from .jobs cimport job_time_s, job_user
from .random cimport next_bits
from .state cimport Collisions, Departure, Network, Scratch

# A batch of departures. Times are in slots.
cdef struct Timings:
    float arrival[BATCH]  # within its tick
    float queued[BATCH]  # from then until its last bit was sent
    float on_air[BATCH]  # the part of that in which it was being sent
    float sent[BATCH]  # `queued`, as the scheduler really has it
    float blocks[BATCH]  # of the last round trip, as only those can hold the job up
    float rounds[BATCH]  # of retransmissions
    int place[BATCH]  # of the unluckiest among those blocks, on 0 to 65535
    uint64_t stream[BATCH]


cdef inline float whole_groups_s(const Air* air, float mbit, float seconds_per_mbit) noexcept nogil:
    """Airtime is granted in groups of resource blocks, and the last one is padded."""
    cdef float work_s = (mbit + air.header_mbit) * seconds_per_mbit
    return ceilf(work_s * air.groups_per_s) * air.group_s if air.groups_per_s else work_s


cdef inline float chance_from(int bits) noexcept nogil:
    return (bits & 0xFFFF) * <float>(1.0 / 65536)


cdef inline void schedule_as_lte(
    const Config* config, const Network* network, const Scratch* scratch, int count, Timings* jobs
) noexcept nogil:
    """Add what LTE's groups of resource blocks and its collisions do."""
    cdef Collisions collisions[BATCH]
    cdef float work_s[BATCH]
    cdef float crowded[BATCH]
    cdef float trailing[BATCH]
    cdef int turn_bits[BATCH]
    cdef int collision_bits[BATCH]
    cdef const Departure* job
    cdef uint64_t bits
    cdef int i
    for i in range(count):
        job = &scratch.departures[i]
        collisions[i] = scratch.collisions[job_user(job.job)]
        work_s[i] = (job.mbit + config.air.header_mbit) * scratch.seconds_per_mbit[job_user(job.job)]
        crowded[i] = network.cells[job.cell].crowded
        trailing[i] = config.slice[job.slice].trailing_slots
        bits = next_bits(&jobs.stream[i])
        turn_bits[i], collision_bits[i] = <int>bits, bits >> 40

    cdef float groups, sent, luck, lost, again
    for i in range(count):
        # The last blocks' retransmissions follow the job. A part of a group is granted whole, in
        # a matching part of the slots, so the last group comes early by a random part of its turn.
        groups = higher(ceilf(work_s[i] * config.air.groups_per_s), 1)
        sent = jobs.sent[i] - jobs.blocks[i] * collisions[i].repeated
        sent = higher(sent - jobs.on_air[i] / groups * chance_from(turn_bits[i]), 1)

        # Retransmissions go first whatever the quotas. Each further slot of them is half as likely.
        luck = chance_from(turn_bits[i] >> 16)
        jobs.sent[i] = sent + ((luck < crowded[i]) + (2 * luck < crowded[i]) + (4 * luck < crowded[i]))

        # Bursts last several slots, so a job's blocks tend to be hit together. It is the last of
        # such a run that counts.
        jobs.blocks[i] = higher(lower(jobs.blocks[i] + trailing[i], config.air.harq_slots), 1)
        lost = collisions[i].exposed * widened(
            collisions[i].hit, <float>1 + config.adaptation.per_block * (jobs.blocks[i] - <float>1))
        luck, again = collision_bits[i] * <float>(1.0 / (1 << 24)), collisions[i].again
        jobs.rounds[i] = (luck < lost) + (luck < lost * again) + (luck < lost * again * again)
        jobs.place[i] = <unsigned int>jobs.place[i] * jobs.place[i] >> 16


cdef inline void find_air_delays(
    const Config* config, const Network* network, const Scratch* scratch, uint64_t key, float* air_s
) noexcept nogil:
    """For each of the scratch's departures. A lost block is sent again a round trip later."""
    cdef const Air* air = &config.air
    cdef int count = whole_vectors(scratch.departed), i, blocks
    if not air.slots_per_s:
        for i in range(count):
            air_s[i] = air.processing_s
        return

    cdef Timings jobs
    cdef float luck[BATCH]
    cdef const Departure* job
    cdef uint64_t bits
    for i in range(count):
        job = &scratch.departures[i]
        jobs.arrival[i] = job_time_s(job.job) * air.slots_per_s
        jobs.queued[i] = job.at_s - job.arrival_s
        jobs.on_air[i] = job.at_s - job.begin_s
        jobs.stream[i] = (key + job.tick) ^ job.job
        bits = next_bits(&jobs.stream[i])
        luck[i] = <float><long long>((bits >> 24) + 1) * <float>(1.0 / (1LL << 40))
        jobs.place[i] = bits & 0xFFFF
    for i in range(count):
        jobs.sent[i] = jobs.queued[i] = lower(jobs.queued[i] * air.slots_per_s, 1e6)
        jobs.on_air[i] = lower(jobs.on_air[i] * air.slots_per_s, 1e6)
        jobs.blocks[i] = lower(jobs.on_air[i], air.harq_slots)
        jobs.rounds[i] = 0
    if config.is_lte:
        schedule_as_lte(config, network, scratch, count, &jobs)

    # Blocks are also lost independently of each other.
    for i in range(count):
        blocks = max(<int>ceilf(jobs.blocks[i]), 1)
        if luck[i] < air.any_lost[blocks]:
            jobs.rounds[i] = higher(
                jobs.rounds[i], ceilf(fast_log2(luck[i] / air.any_lost[blocks]) * air.rounds_per_log2))

    cdef float slots
    for i in range(count):
        blocks = max(<int>ceilf(jobs.blocks[i]), 1)
        slots = ceilf(jobs.arrival[i]) - jobs.arrival[i] + ceilf(jobs.sent[i]) - jobs.queued[i]
        slots += higher(jobs.rounds[i] * air.harq_slots - (jobs.place[i] * blocks >> 16), 0)
        air_s[i] = slots * air.slot_s + air.processing_s
