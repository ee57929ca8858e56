# What the air interface adds to a job's time in its queue: whole slots, processing, and HARQ.
from libc.math cimport ceilf
from libc.stdint cimport uint64_t

from .adaptation cimport widened
from .config cimport BATCH, Air, Config, whole_vectors
from .fastmath cimport fast_log2, higher, lower, only_if
from .jobs cimport job_cell, job_time_s, job_user
from .random cimport next_bits
from .state cimport Collisions, Departures, Network, Scratch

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
    cdef float exposed[BATCH]
    cdef float hit[BATCH]
    cdef float again[BATCH]
    cdef float repeated[BATCH]
    cdef float seconds_per_mbit[BATCH]
    cdef float crowded[BATCH]
    cdef float trailing[BATCH]
    cdef int turn_bits[BATCH]
    cdef int collision_bits[BATCH]
    cdef const Departures* departed = scratch.departures
    cdef const Collisions* own
    cdef uint64_t bits
    cdef int i
    for i in range(count):
        own = &scratch.collisions[job_user(departed.job[i])]
        exposed[i], hit[i], again[i], repeated[i] = own.exposed, own.hit, own.again, own.repeated
        seconds_per_mbit[i] = scratch.seconds_per_mbit[job_user(departed.job[i])]
        crowded[i] = network.cells[job_cell(departed.job[i])].crowded
        trailing[i] = config.slice[departed.slice[i]].trailing_slots
    for i in range(count):
        bits = next_bits(&jobs.stream[i])
        turn_bits[i], collision_bits[i] = <int>bits, bits >> 40

    cdef float work_s, groups, sent, luck, lost
    for i in range(count):
        # The last blocks' retransmissions follow the job. A part of a group is granted whole, in
        # a matching part of the slots, so the last group comes early by a random part of its turn.
        work_s = (departed.mbit[i] + config.air.header_mbit) * seconds_per_mbit[i]
        groups = higher(ceilf(work_s * config.air.groups_per_s), 1)
        sent = jobs.sent[i] - jobs.blocks[i] * repeated[i]
        sent = higher(sent - jobs.on_air[i] / groups * chance_from(turn_bits[i]), 1)

        # Retransmissions go first whatever the quotas. Each further slot of them is half as likely.
        luck = chance_from(turn_bits[i] >> 16)
        jobs.sent[i] = sent + ((luck < crowded[i]) + (2 * luck < crowded[i]) + (4 * luck < crowded[i]))

        # Bursts last several slots, so a job's blocks tend to be hit together. It is the last of
        # such a run that counts.
        jobs.blocks[i] = higher(lower(jobs.blocks[i] + trailing[i], config.air.harq_slots), 1)
        lost = exposed[i] * widened(
            hit[i], <float>1 + config.adaptation.per_block * (jobs.blocks[i] - <float>1))
        luck = collision_bits[i] * <float>(1.0 / (1 << 24))
        jobs.rounds[i] = (luck < lost) + (luck < lost * again[i]) + (luck < lost * again[i] * again[i])
        jobs.place[i] = <unsigned int>jobs.place[i] * jobs.place[i] >> 16


cdef inline void find_air_delays(
    const Config* config, const Network* network, const Scratch* scratch, uint64_t key, float* air_s
) noexcept nogil:
    """For each of the scratch's departures. A lost block is sent again a round trip later."""
    cdef const Air* air = &config.air
    cdef const Departures* departed = scratch.departures
    cdef int count = whole_vectors(departed.count), i, blocks
    if not air.slots_per_s:
        for i in range(count):
            air_s[i] = air.processing_s
        return

    cdef Timings jobs
    cdef uint64_t bits[BATCH]
    for i in range(count):
        jobs.stream[i] = (key + departed.tick[i]) ^ departed.job[i]
        bits[i] = next_bits(&jobs.stream[i])
        jobs.place[i] = bits[i] & 0xFFFF
    for i in range(count):
        jobs.arrival[i] = job_time_s(departed.job[i]) * air.slots_per_s
        jobs.queued[i] = lower((departed.at_s[i] - departed.arrival_s[i]) * air.slots_per_s, 1e6)
        jobs.on_air[i] = lower((departed.at_s[i] - departed.begin_s[i]) * air.slots_per_s, 1e6)
        jobs.sent[i] = jobs.queued[i]
        jobs.blocks[i] = lower(jobs.on_air[i], air.harq_slots)
        jobs.rounds[i] = 0
    if config.is_lte:
        schedule_as_lte(config, network, scratch, count, &jobs)

    # Blocks are also lost independently of each other. Most jobs are lucky at any length.
    cdef float luck, lost, most_lost = air.any_lost[<int>air.harq_slots]
    for i in range(departed.count):
        luck = <float><long long>((bits[i] >> 24) + 1) * <float>(1.0 / (1LL << 40))
        if luck < most_lost:
            lost = air.any_lost[<int>ceilf(jobs.blocks[i])]
            jobs.rounds[i] = higher(jobs.rounds[i], only_if(
                luck < lost, ceilf(fast_log2(luck / lost) * air.rounds_per_log2)))

    cdef float slots
    for i in range(count):
        blocks = max(<int>ceilf(jobs.blocks[i]), 1)
        slots = ceilf(jobs.arrival[i]) - jobs.arrival[i] + ceilf(jobs.sent[i]) - jobs.queued[i]
        slots += higher(jobs.rounds[i] * air.harq_slots - (jobs.place[i] * blocks >> 16), 0)
        air_s[i] = slots * air.slot_s + air.processing_s
