# Each tick's arrivals, in time order for every cell and slice.
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memmove

from .checks cimport checked
from .config cimport COMPUTE, FULL_BUFFER, POISSON, QUANTILES, TIME_STEPS, Config, Slice, tick_s
from .jobs cimport Job, make_job, sort_jobs
from .random cimport below, exponential, quick_bits
from .state cimport Sender, Source, User, World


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
    const Slice* slice, World* world, int cell, const Sender* senders, int count, Source* source,
    Job* jobs, int room,
) noexcept nogil:
    """Senders share one period and are ordered by phase, so interleaving merges their jobs."""
    cdef uint32_t begin = <uint32_t>(world.head.tick * slice.cycles_per_tick), wait
    cdef uint32_t part_cycle = <uint32_t>slice.cycles_per_tick
    cdef int whole_cycles = slice.cycles_per_tick >> 32, total = 0, turn = 0, i, k, own, user, time
    cdef uint64_t period = slice.period_steps, clock, stream
    cdef uint32_t bits, size
    cdef Job* job
    cdef double mbit = 0
    if count * (whole_cycles + 1) > room:
        world.head.overflowed = True
        return 0
    if begin:
        for i in range(count):
            turn += senders[i].phase < begin

    for i in range(count):
        user = senders[i].user
        wait = senders[i].phase - begin
        own = whole_cycles + (wait < part_cycle)
        total += own
        job = jobs + (i - turn + count * (i < turn))
        clock = <uint64_t><long long>(wait * (period / 4294967296.0))
        if slice.varied:
            stream = world.users[user].job_stream
            for k in range(own):
                bits = quick_bits(&stream)
                size = (bits >> 12) & (QUANTILES - 1)
                time = reflect(<int>(clock >> 16) + slice.jitter_steps[bits >> 22])
                job[0] = make_job(cell, time, size, user)
                mbit += slice.sizes_mbit[size]
                job += count
                clock += period
            world.users[user].job_stream = stream
        else:
            for k in range(own):
                job[0] = make_job(cell, clock >> 16, 0, user)
                job += count
                clock += period
    source.tick_mbit = mbit if slice.varied else total * <double>slice.sizes_mbit[0]
    return total


cdef inline int reflect(int time_steps) noexcept nogil:
    """Fold jitter back at the tick's ends, which keeps arrivals uniform in time."""
    return (time_steps ^ -((time_steps >> 24) & 1)) & (TIME_STEPS - 1)


cdef inline int draw_poisson(
    const Slice* slice, World* world, int cell, const Sender* senders, int count, Source* source,
    Job* jobs, int room,
) noexcept nogil:
    """One Poisson process for the whole cell; each job goes to a sender at random."""
    cdef double expected = count * slice.rate_hz * tick_s()
    cdef int total = 0, size, user
    source.tick_mbit = 0
    while source.poisson_credit < expected:
        if total == room:
            world.head.overflowed = True
            return total
        size = below(&source.job_stream, QUANTILES)
        user = senders[checked(below(&source.job_stream, count), count)].user
        jobs[total] = make_job(
            cell, <int>(source.poisson_credit / expected * (TIME_STEPS - 1)), size, user)
        source.tick_mbit += slice.sizes_mbit[size]
        source.poisson_credit += exponential(&source.job_stream)
        total += 1
    source.poisson_credit -= expected
    return total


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
        if slice.replayed or slice.kind == FULL_BUFFER:
            continue
        first = world.first_job[s] + slot * (config.cells + 1)
        jobs = world.jobs[s] + <size_t>slot * slice.job_capacity
        for c in range(config.cells):
            source = &world.sources[c * config.slices + s]
            senders = world.senders[s] + world.first_sender[s][c]
            count = world.first_sender[s][c + 1] - world.first_sender[s][c]
            room = slice.job_capacity - first[c]
            if slice.kind == COMPUTE or slice.kind == POISSON:
                drawn = draw_poisson(slice, world, c, senders, count, source, jobs + first[c], room)
            else:
                drawn = draw_periodic(slice, world, c, senders, count, source, jobs + first[c], room)
            first[c + 1] = first[c] + drawn
            source.step_arrivals += drawn
            source.step_mbit += source.tick_mbit
        if slice.jitter_steps[0]:
            sort_jobs(jobs, first[config.cells])
