# Arrivals read from a trace. Sessions still come and go, but only to give the jobs their links.
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort

from .checks cimport checked
from .config cimport MAX_SLICES, QUANTILES, TICKS_PER_S, TIME_STEPS, Config, Replay, Slice
from .jobs cimport job_cell, make_job
from .random cimport below, exponential, next_bits, substream
from .sessions cimport NO_BURST, start_session
from .state cimport ACTIVE, SizedJob, Source, User, World

cdef enum:
    COPY_STARTS = 100  # a stream label
    MEAN_LAG_S = 3


cdef inline int replayed_tick(const World* world, uint64_t copy) noexcept nogil:
    """The tick whose rows arrive now. Each second of a redrawn future repeats a recent one."""
    cdef int known = world.head.redrawn_tick, ahead = world.head.tick - known
    if not known:
        return world.head.tick
    cdef uint64_t stream = substream(substream(world.head.replay_key, copy), ahead // TICKS_PER_S)
    cdef int lag_s = 1 + <int>(MEAN_LAG_S * exponential(&stream)) % (known // TICKS_PER_S)
    return known - lag_s * TICKS_PER_S + ahead % TICKS_PER_S


cdef inline Py_ssize_t first_row_from(const Replay* replay, int64_t step) noexcept nogil:
    cdef const int64_t* steps = <const int64_t*>replay.steps
    cdef Py_ssize_t low = 0, span = replay.rows, half
    while span > 1:
        half = span // 2
        low += half * (steps[low + half - 1] < step)
        span -= half
    return low + (steps[low] < step) if span else 0


cdef inline int carrier(const Config* config, World* world, int c, int s) noexcept nogil:
    """One of the cell's sessions at random. A job that finds none starts one."""
    cdef Source* source = &world.sources[checked(c, config.cells) * config.slices + s]
    cdef int first = world.first_sender[s][c], count = world.first_sender[s][c + 1] - first
    if count:
        return world.senders[s][first + below(&source.job_stream, count)].user
    cdef const User* spare = &world.users[source.spare_user]
    if not (spare.presence == ACTIVE and spare.slice == s and spare.home == c):
        source.spare_user = start_session(
            config, world, c, s, NO_BURST, next_bits(&source.job_stream), True)
    return source.spare_user


cdef inline int stage_rows(
    const Config* config, World* world, int s, int64_t begin, int own_cell, int count
) noexcept nogil:
    """Add the rows of the tick that starts at `begin` to the `count` jobs staged so far."""
    cdef const Slice* slice = &config.slice[s]
    cdef const Replay* replay = &slice.replay
    cdef const int64_t* steps = <const int64_t*>replay.steps
    cdef uint64_t* stream = &world.sources[s].job_stream
    cdef Py_ssize_t row = first_row_from(replay, begin)
    cdef int c = own_cell, senders, size
    while row < replay.rows and steps[row] < begin + TIME_STEPS:
        if count == slice.job_capacity:
            world.head.overflowed = True
            break
        if replay.cell:
            c = (<const int*>replay.cell)[row]
        elif own_cell < 0:  # in proportion to the cells' sessions
            senders = world.first_sender[s][config.cells]
            c = (world.cell[world.senders[s][below(stream, senders)].user] if senders
                 else below(stream, config.cells))
        size = below(stream, QUANTILES)
        world.staged[count] = SizedJob(
            make_job(c, steps[row] - begin, size, carrier(config, world, c, s)),
            (<const float*>replay.mbit)[row] if replay.mbit else slice.sizes_mbit[size])
        count += 1
        row += 1
    return count


cdef inline int compare_jobs(const void* first, const void* second) noexcept nogil:
    cdef const SizedJob* a = <const SizedJob*>first
    cdef const SizedJob* b = <const SizedJob*>second
    return 2 * ((a.job > b.job) - (a.job < b.job)) + (a.mbit > b.mbit) - (a.mbit < b.mbit)


cdef inline void draw_replayed(const Config* config, World* world, int s) noexcept nogil:
    cdef const Slice* slice = &config.slice[s]
    cdef int64_t period = slice.replay.period_steps, begin
    cdef uint64_t copy, starts = substream(world.head.seed, COPY_STARTS)
    cdef int count = 0, c, k
    if not period:
        begin = <int64_t>(replayed_tick(world, s) - config.warmup_ticks) * TIME_STEPS
        count = stage_rows(config, world, s, begin, -1, 0)
    for c in range(config.cells if period else 0):
        for k in range(slice.replay.copies):
            copy = (<uint64_t>k << 32) + c * MAX_SLICES + s
            begin = <int64_t>replayed_tick(world, copy) * TIME_STEPS
            begin = (begin + <int64_t>(substream(starts, copy) >> 2)) % period
            count = stage_rows(config, world, s, begin, c, count)
            if begin + TIME_STEPS > period:
                count = stage_rows(config, world, s, begin - period, c, count)
    if count > 1:
        qsort(world.staged, count, sizeof(SizedJob), compare_jobs)

    cdef size_t offset = <size_t>world.head.slot[s] * slice.job_capacity
    cdef int* first = world.first_job[s] + world.head.slot[s] * (config.cells + 1)
    cdef Source* source
    k = 0
    for c in range(config.cells):
        source = &world.sources[c * config.slices + s]
        source.tick_mbit = 0
        while k < count and job_cell(world.staged[k].job) == c:
            world.jobs[s][offset + k] = world.staged[k].job
            world.job_mbit[s][offset + k] = world.staged[k].mbit
            source.tick_mbit += world.staged[k].mbit
            k += 1
        first[c + 1] = k
        source.step_arrivals += k - first[c]
        source.step_mbit += source.tick_mbit
