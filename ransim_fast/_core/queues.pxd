# One FIFO per cell and slice, served job by job in continuous time:
#   leave = min(max(previous leave, arrival) + size / rate, arrival + drop time)
from .checks cimport checked
from .config cimport MAX_SLICES, Config, tick_s
from .cpu cimport likely
from .fastmath cimport higher, lower
from .gpu cimport admit
from .jobs cimport Job, job_size_quantile, job_time_s, job_user, offload_draw
from .records cimport Recorder, record
from .state cimport DROPPED, LATE, ON_TIME, Network, Queue, Scratch, World

# How far a queue has come in the tick being served.
cdef struct Progress:
    float free_s, busy_s  # when its last job left, and the time spent on those that have
    float sent_mbit
    double dropped_mbit
    double gone_mbit  # a float would let a lasting backlog drift
    int lag, index  # its head, or a lag of -1 once it is empty
    int gone, late, dropped  # jobs that have ended, not counting those sent on to a GPU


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


cdef inline float slowdown_of(float share) noexcept nogil:
    return <float>1 / higher(share, 1e-12)


cdef inline void settle(
    const Config* config, const World* world, int c, int s, Queue* queue, float share,
    const float* seconds_per_mbit, size_t stride, Progress at,
) noexcept nogil:
    """Write a tick's progress to its queue, with that of a head job that is still on the air."""
    cdef const Job* head
    cdef float end_s = tick_s(), arrival_s, on_air_s, pace
    if at.lag < 0:
        queue.whole_mbit = queue.sent_mbit = queue.hol_delay_s = 0
    else:
        head = first_job_of(config, world, c, s, at.lag) + at.index
        arrival_s = job_time_s(head[0]) - at.lag * end_s
        on_air_s = end_s - higher(at.free_s, arrival_s)
        pace = slowdown_of(share) * seconds_per_mbit[job_user(head[0]) * stride]
        at.busy_s += on_air_s
        queue.whole_mbit += world.sources[c * config.slices + s].tick_mbit - at.gone_mbit
        queue.sent_mbit = lower(at.sent_mbit + higher(on_air_s, 0) / pace, job_mbit(config, world, s, head))
        queue.hol_delay_s = higher(end_s - arrival_s, 0)
    queue.lag, queue.index = at.lag + 1, at.index
    queue.tick_airtime_s = share * at.busy_s
    queue.delivered_mbit += at.gone_mbit - at.dropped_mbit
    queue.outcomes[<int>ON_TIME] += at.gone - at.late - at.dropped
    queue.outcomes[<int>LATE] += at.late
    queue.outcomes[<int>DROPPED] += at.dropped


cdef inline void drain(
    const Config* config, const World* world, int c, int s, Queue* queue, float share,
    double start_s, const Scratch* scratch, Network* gpus, Recorder* recorder,
) noexcept nogil:
    """Serve a queue for one tick. Jobs that get through go on to `gpus`, unless that is NULL."""
    cdef Progress at = Progress(0, 0, queue.sent_mbit, 0, 0, queue.lag, queue.index, 0, 0, 0)
    cdef const Job* job
    cdef const Job* first
    cdef const Job* end
    cdef const float* seconds_per_mbit = scratch.seconds_per_mbit
    cdef float deadline_s = config.slice[s].deadline_s, drop_s = config.slice[s].drop_s
    cdef float slowdown = slowdown_of(share), end_s = tick_s()
    cdef float arrival_s, begin_s, finish_s, leave_s, mbit
    cdef int user, outcome

    while at.lag >= 0:
        first = first_job_of(config, world, c, s, at.lag)
        end = first_job_of(config, world, c + 1, s, at.lag)
        job = first + checked(at.index, end - first + 1)
        while job < end:
            arrival_s = job_time_s(job[0]) - at.lag * end_s
            mbit = job_mbit(config, world, s, job)
            user = checked(job_user(job[0]), world.head.user_end)
            begin_s = higher(at.free_s, arrival_s)
            finish_s = begin_s + (mbit - at.sent_mbit) * (slowdown * seconds_per_mbit[user])
            if likely(finish_s <= lower(arrival_s + deadline_s, end_s)):
                leave_s, outcome = finish_s, ON_TIME
            else:
                leave_s = lower(finish_s, arrival_s + drop_s)
                if leave_s > end_s:
                    break
                if finish_s > leave_s:
                    outcome = DROPPED
                    at.dropped += 1
                    at.dropped_mbit += mbit
                else:
                    outcome = LATE
                    at.late += not gpus
            if gpus and outcome != DROPPED:
                admit(config, gpus, c, s, mbit, offload_draw(job[0], world.head.offload_key),
                      start_s + arrival_s, start_s + leave_s, 0, scratch.efficiency[user])
            else:
                at.gone += 1
                if recorder:
                    record(recorder, c, s, outcome, start_s + arrival_s, leave_s - arrival_s, 0,
                           mbit, scratch.efficiency[user], False)
            at.busy_s += leave_s - begin_s
            at.gone_mbit += mbit
            at.sent_mbit = 0
            at.free_s = leave_s
            job += 1
        if job < end:
            at.index = job - first
            break
        at.lag -= 1
        at.index = 0
    settle(config, world, c, s, queue, share, seconds_per_mbit, 1, at)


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
        drain(config, world, c, s, &trial, share[s], 0, scratch, NULL, NULL)
        idle -= trial.tick_airtime_s / tick_s()
        backlog[s] = backlog_mbit(&trial)
        total_mbit += backlog[s]
    if total_mbit > 0 and idle > 0:
        for s in range(config.slices):
            share[s] += idle * backlog[s] / total_mbit
