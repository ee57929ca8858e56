# Each tick's arrivals, in time order for every cell and slice.
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memmove

from .checks cimport checked
from .config cimport COMPUTE, QUANTILES, Config, Slice, tick_s
from .fastmath cimport higher, lower
from .random cimport below, exponential, next_bits, uniform
from .state cimport Job, Sender, Source, User, World


cdef inline void set_sending(const Config* config, World* world, int u, bint sending) noexcept nogil:
    """Add a user to its cell's senders, or take it out."""
    cdef User* user = &world.users[u]
    if user.sending == sending:
        return
    cdef Sender* senders = world.senders[user.slice]
    cdef int* first = world.first_sender[user.slice]
    cdef int cell = world.cell[u], at = first[cell], total = first[config.cells], c
    if sending:
        if total == config.slice[user.slice].sender_capacity:
            world.head.overflowed = True
            return
        while at < first[cell + 1] and senders[at].phase < user.phase:
            at += 1
        memmove(senders + at + 1, senders + at, (total - at) * sizeof(Sender))
        senders[at] = Sender(user.phase, u)
    else:
        while senders[checked(at, first[cell + 1])].user != u:
            at += 1
        memmove(senders + at, senders + at + 1, (total - at - 1) * sizeof(Sender))
    for c in range(cell + 1, config.cells + 1):
        first[c] += 1 if sending else -1
    user.sending = sending


cdef inline int draw_periodic(
    const Slice* slice, World* world, const Sender* senders, int count, Source* source, Job* jobs,
    int room,
) noexcept nogil:
    """Senders share one period and are ordered by phase, so taking turns merges their jobs."""
    cdef uint32_t begin = <uint32_t>(world.head.tick * slice.cycles_per_tick)
    cdef uint64_t end = begin + slice.cycles_per_tick, bits
    cdef int turn = 0, total = <int>(end >> 32) * count, i, j
    for i in range(count):
        turn += senders[i].phase < begin
        total += senders[i].phase < <uint32_t>end
    total -= turn
    if total > room:
        world.head.overflowed = True
        return 0

    cdef int64_t cycle = -<int64_t>begin, wrapped
    cdef float seconds_per_step = tick_s() / slice.cycles_per_tick
    cdef Job job = Job(0, slice.mean_mbit, 0, 0)
    for j in range(total):
        wrapped = turn == count
        cycle += wrapped << 32
        turn &= <int>wrapped - 1
        job.time_s = <float>(cycle + senders[checked(turn, count)].phase) * seconds_per_step
        job.user = senders[turn].user
        jobs[j] = job
        turn += 1
    if not slice.varied:
        source.tick_mbit = total * <double>job.mbit
        return total

    # Jitter is reflected at the tick's ends, and leaves the jobs nearly in order.
    cdef double mbit = 0
    cdef float time_s
    for j in range(total):
        job.user = jobs[j].user
        bits = next_bits(&world.users[job.user].job_stream)
        job.mbit = slice.sizes_mbit[bits & (QUANTILES - 1)]
        time_s = jobs[j].time_s + slice.jitters_s[(bits >> 32) & (QUANTILES - 1)]
        job.time_s = lower(higher(time_s, -time_s), <float>(2 * tick_s()) - time_s)
        mbit += job.mbit
        i = j
        while i > 0 and jobs[i - 1].time_s > job.time_s:
            jobs[i] = jobs[i - 1]
            i -= 1
        jobs[i] = job
    source.tick_mbit = mbit
    return total


cdef inline int draw_poisson(
    const Slice* slice, World* world, const Sender* senders, int count, Source* source, Job* jobs,
    int room,
) noexcept nogil:
    """One Poisson process for the whole cell; each job goes to a sender at random."""
    cdef double rate_hz = count * slice.rate_hz, expected = rate_hz * tick_s()
    cdef int total = 0
    while source.poisson_credit < expected:
        if total == room:
            world.head.overflowed = True
            return total
        jobs[total].time_s = source.poisson_credit / rate_hz
        jobs[total].mbit = slice.sizes_mbit[below(&source.job_stream, QUANTILES)]
        jobs[total].user = senders[checked(below(&source.job_stream, count), count)].user
        jobs[total].offload_draw = draw_offload(&source.job_stream)
        source.tick_mbit += jobs[total].mbit
        source.poisson_credit += exponential(&source.job_stream)
        total += 1
    source.poisson_credit -= expected
    return total


cdef inline float draw_offload(uint64_t* stream) noexcept nogil:
    """On [0, 1) even as a float, so offloading 0 or 1 means none or all."""
    return <float>below(stream, 1 << 24) / <float>(1 << 24)


cdef inline void draw_arrivals(const Config* config, World* world) noexcept nogil:
    cdef const Slice* slice
    cdef const Sender* senders
    cdef Source* source
    cdef Job* jobs
    cdef int* first
    cdef int s, c, slot, count, drawn, room
    for s in range(config.slices):
        slice = &config.slice[s]
        slot = world.head.slot[s] + 1 if world.head.slot[s] + 1 < slice.window else 0
        world.head.slot[s] = slot
        first = world.first_job[s] + slot * (config.cells + 1)
        for c in range(config.cells):
            source = &world.sources[c * config.slices + s]
            source.tick_mbit = 0
            senders = world.senders[s] + world.first_sender[s][c]
            count = world.first_sender[s][c + 1] - world.first_sender[s][c]
            jobs = world.jobs[s] + <size_t>slot * slice.job_capacity + first[c]
            room = slice.job_capacity - first[c]
            if slice.kind == COMPUTE:
                drawn = draw_poisson(slice, world, senders, count, source, jobs, room)
            else:
                drawn = draw_periodic(slice, world, senders, count, source, jobs, room)
            first[c + 1] = first[c] + drawn
            source.second_arrivals += drawn
            source.second_mbit += source.tick_mbit
