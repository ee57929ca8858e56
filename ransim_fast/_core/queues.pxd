# One FIFO per cell and slice, served job by job in continuous time:
#   leave = min(max(previous leave, arrival) + size / rate, arrival + drop time)
from .checks cimport checked
from .config cimport MAX_SLICES, Config, Slice, tick_s
from .fastmath cimport higher, lower
from .gpu cimport admit
from .jobs cimport Job, job_size_quantile, job_time_s, job_user, offload_draw
from .records cimport Recorder, record
from .state cimport DROPPED, LATE, ON_TIME, Network, Queue, Scratch, World


cdef inline int slot_of(const Config* config, const World* world, int s, int lag) noexcept nogil:
    cdef int slot = world.head.slot[s] - checked(lag, config.slice[s].window)
    return slot + config.slice[s].window if slot < 0 else slot


cdef inline const Job* first_job_of(
    const Config* config, const World* world, int c, int s, int lag
) noexcept nogil:
    """Where a cell's arrivals of `lag` ticks ago begin, and those of the cell before it end."""
    cdef int slot = slot_of(config, world, s, lag), capacity = config.slice[s].job_capacity
    cdef int before = world.first_job[s][slot * (config.cells + 1) + c]
    return world.jobs[s] + <size_t>slot * capacity + checked(before, capacity + 1)


cdef inline float job_mbit(
    const Config* config, const World* world, int s, const Job* job
) noexcept nogil:
    if config.slice[s].replayed:
        return world.job_mbit[s][job - world.jobs[s]]
    return config.slice[s].sizes_mbit[job_size_quantile(job[0])]


cdef inline float drain(
    const Config* config, const World* world, int c, int s, Queue* queue, float share,
    double start_s, const Scratch* scratch, Network* gpus, Recorder* recorder, bint replayed,
) noexcept nogil:
    """Serve a queue for one tick and return the seconds it was busy.

    Jobs that get through go on to `gpus`, or are complete if that is NULL.
    """
    cdef const Slice* slice = &config.slice[s]
    cdef const float* seconds_per_mbit = scratch.seconds_per_mbit
    cdef const Job* job
    cdef const Job* first
    cdef const Job* end
    cdef float slowdown = <float>1 / higher(share, 1e-12), end_s = tick_s()
    cdef float deadline_s = slice.deadline_s, drop_s = slice.drop_s, sent_mbit = queue.sent_mbit
    cdef float free_s = 0, busy_s = 0, offset_s, arrival_s, begin_s, pace, finish_s, leave_s, mbit
    cdef float delivered_mbit = 0
    cdef double whole_mbit = queue.whole_mbit + world.sources[c * config.slices + s].tick_mbit
    cdef int lag = queue.lag, index = queue.index, left = 0, on_time = 0, dropped = 0, user
    cdef bint is_dropped, is_on_time

    while lag >= 0:
        first = first_job_of(config, world, c, s, lag)
        end = first_job_of(config, world, c + 1, s, lag)
        job = first + checked(index, end - first + 1)
        offset_s = lag * end_s
        while job < end:
            arrival_s = job_time_s(job[0]) - offset_s
            mbit = (world.job_mbit[s][job - world.jobs[s]] if replayed
                    else slice.sizes_mbit[job_size_quantile(job[0])])
            user = job_user(job[0])
            begin_s = higher(free_s, arrival_s)
            pace = slowdown * seconds_per_mbit[checked(user, world.head.user_end)]
            finish_s = begin_s + (mbit - sent_mbit) * pace
            leave_s = lower(finish_s, arrival_s + drop_s)
            if leave_s > end_s:
                break
            is_dropped = finish_s > leave_s
            is_on_time = finish_s <= arrival_s + deadline_s
            if gpus and not is_dropped:
                admit(config, gpus, c, s, mbit, offload_draw(job[0], world.head.offload_key),
                      start_s + arrival_s, start_s + leave_s, 0, scratch.efficiency[user])
            else:
                left += 1
                dropped += is_dropped
                on_time += is_on_time
                if recorder:
                    record(recorder, c, s, (not is_on_time) + is_dropped, start_s + arrival_s,
                           leave_s - arrival_s, 0, mbit, scratch.efficiency[user], False)
            busy_s += leave_s - begin_s
            whole_mbit -= mbit
            delivered_mbit += mbit * (not is_dropped)
            sent_mbit = 0
            free_s = leave_s
            job += 1
        if job < end:
            # The head job is still on the air when the tick ends.
            busy_s += end_s - begin_s
            sent_mbit = lower(sent_mbit + higher(end_s - begin_s, 0) / pace, mbit)
            queue.hol_delay_s = higher(end_s - arrival_s, 0)
            index = job - first
            break
        lag -= 1
        index = 0
    else:
        whole_mbit = 0
        queue.hol_delay_s = 0

    queue.lag = lag + 1
    queue.index = index
    queue.whole_mbit = whole_mbit
    queue.delivered_mbit += delivered_mbit
    queue.sent_mbit = sent_mbit
    queue.outcomes[<int>ON_TIME] += on_time
    queue.outcomes[<int>DROPPED] += dropped
    queue.outcomes[<int>LATE] += left - on_time - dropped
    return busy_s


cdef inline float backlog_mbit(const Queue* queue) noexcept nogil:
    return higher(queue.whole_mbit - queue.sent_mbit, 0)


cdef inline void lend_idle_share(
    const Config* config, const World* world, const Network* network, int c, float* share,
    const Scratch* scratch,
) noexcept nogil:
    """Try the tick under hard partitions, then hand the idle airtime out by remaining backlog."""
    cdef float backlog[MAX_SLICES]
    cdef float idle = 1, total_mbit = 0
    cdef Queue trial
    cdef int s
    for s in range(config.slices):
        trial = network.queues[c * config.slices + s]
        idle -= share[s] * drain(config, world, c, s, &trial, share[s], 0, scratch, NULL, NULL,
                                 config.slice[s].replayed) / tick_s()
        backlog[s] = backlog_mbit(&trial)
        total_mbit += backlog[s]
    if total_mbit > 0 and idle > 0:
        for s in range(config.slices):
            share[s] += idle * backlog[s] / total_mbit
