# A flow is a FIFO that competes for its slice's airtime: one for each backlogged user under the
# fair scheduler, and one for the whole slice otherwise. It holds its head job, and a cursor into
# the world's arrivals for the rest.
from .air cimport find_air_delays
from .config cimport BATCH, COMPUTE, Config, tick_s
from .cpu cimport tuned_void
from .gpu cimport admit
from .jobs cimport Job, job_cell, job_time_s, job_user, offload_draw
from .queues cimport first_job_of, job_mbit
from .records cimport Recorder, record
from .state cimport DROPPED, Cursor, Departures, Flow, Network, Queue, Scratch, World

# One cell in the tick being served. Times count from the tick's start.
cdef struct CellTick:
    const Config* config
    const World* world
    Network* network
    Scratch* scratch
    Recorder* recorder
    Queue* queues  # [slice]
    double start_s
    int cell


cdef inline const Job* job_at(
    const Config* config, const World* world, int c, int s, Cursor cursor
) noexcept nogil:
    return first_job_of(config, world, c, s, world.head.tick - cursor.tick) + cursor.index


cdef inline Cursor next_of_flow(
    const Config* config, const World* world, int c, int s, const Flow* flow, Cursor cursor
) noexcept nogil:
    """The flow's next job after `cursor`. There must be one."""
    cdef const Job* first
    cdef int count
    cursor.index += 1
    while True:
        first = first_job_of(config, world, c, s, world.head.tick - cursor.tick)
        count = first_job_of(config, world, c + 1, s, world.head.tick - cursor.tick) - first
        while cursor.index < count:
            if not config.fair or job_user(first[cursor.index]) == job_user(flow.job):
                return cursor
            cursor.index += 1
        cursor = Cursor(cursor.tick + 1, 0)


cdef inline float arrival_s(const World* world, Job job, int tick) noexcept nogil:
    return job_time_s(job) - (world.head.tick - tick) * <float>tick_s()


cdef inline void discard(
    const CellTick* now, int s, Job job, float mbit, float came_s, float at_s
) noexcept nogil:
    now.queues[s].outcomes[<int>DROPPED] += 1
    now.queues[s].whole_mbit -= mbit
    if now.recorder:
        record(now.recorder, now.cell, s, DROPPED, now.start_s + came_s, at_s - came_s, 0, mbit,
               now.scratch.efficiency[job_user(job)], False)


cdef inline void charge(const CellTick* now, int c, int user, float airtime_s) noexcept nogil:
    if now.config.is_lte:
        now.network.used_s[user] += airtime_s
        now.network.cells[c].repeated_s += airtime_s * now.scratch.collisions[user].repeated


cdef inline void deliver(const CellTick* now, const Departures* sent, int i, float air_s) noexcept nogil:
    cdef const Config* config = now.config
    cdef int c = job_cell(sent.job[i]), s = sent.slice[i], user = job_user(sent.job[i])
    cdef Queue* queue = &now.network.queues[c * config.slices + s]
    cdef float mbit = sent.mbit[i], latency_s = sent.at_s[i] - sent.arrival_s[i] + air_s
    cdef bint is_late = latency_s > <float>config.slice[s].deadline_s
    queue.delivered_mbit += mbit
    charge(now, c, user, sent.left_mbit[i] * now.scratch.seconds_per_mbit[user])
    if config.slice[s].kind == COMPUTE:
        admit(config, now.network, c, s, mbit, offload_draw(sent.job[i], now.world.head.offload_key),
              now.start_s + sent.arrival_s[i], now.start_s + sent.at_s[i], air_s,
              now.scratch.efficiency[user])
        return
    queue.outcomes[<int>is_late] += 1
    if now.recorder:
        record(now.recorder, c, s, is_late, now.start_s + sent.arrival_s[i], latency_s, 0, mbit,
               now.scratch.efficiency[user], False)


cdef inline tuned_void deliver_departures(const CellTick* now) noexcept nogil:
    """Nothing in the tick waits on a job's outcome, so outcomes are found in batches."""
    cdef Departures* sent = now.scratch.departures
    cdef float air_s[BATCH]
    cdef int i
    find_air_delays(now.config, now.network, now.scratch, now.world.head.offload_key, air_s)
    for i in range(sent.count):
        deliver(now, sent, i, air_s[i])
    sent.count = 0


cdef inline void depart(const CellTick* now, int s, const Flow* flow, float at_s) noexcept nogil:
    """The head job's last bit has been sent."""
    cdef Departures* sent = now.scratch.departures
    cdef int i = sent.count
    now.queues[s].whole_mbit -= flow.mbit
    sent.job[i], sent.mbit[i], sent.left_mbit[i] = flow.job, flow.mbit, flow.left_mbit
    sent.arrival_s[i], sent.begin_s[i], sent.at_s[i] = flow.arrival_s, flow.begin_s, at_s
    sent.tick[i], sent.slice[i] = flow.tick, s
    sent.count = i + 1
    if sent.count == BATCH:
        deliver_departures(now)


cdef inline void take_head(
    const CellTick* now, int s, Flow* flow, const Job* job, int tick, float at_s
) noexcept nogil:
    flow.job = job[0]
    flow.tick = tick
    flow.mbit = flow.left_mbit = job_mbit(now.config, now.world, s, job)
    flow.arrival_s = arrival_s(now.world, job[0], tick)
    flow.begin_s = at_s


cdef inline void pass_waiting(const CellTick* now, int s, Flow* flow) noexcept nogil:
    flow.waiting -= 1
    if flow.waiting:
        flow.next = next_of_flow(now.config, now.world, now.cell, s, flow, flow.next)


cdef inline void expire_waiting(const CellTick* now, int s, Flow* flow, float at_s) noexcept nogil:
    """Discard the jobs behind the head that have grown too old."""
    cdef float drop_s = now.config.slice[s].drop_s, came_s
    cdef const Job* job
    while flow.waiting:
        job = job_at(now.config, now.world, now.cell, s, flow.next)
        came_s = arrival_s(now.world, job[0], flow.next.tick)
        if came_s + drop_s > at_s:
            return
        discard(now, s, job[0], job_mbit(now.config, now.world, s, job), came_s, came_s + drop_s)
        pass_waiting(now, s, flow)


cdef inline bint promote(const CellTick* now, int s, Flow* flow, float at_s) noexcept nogil:
    """The head has gone: put the next job in its place, if there is one."""
    expire_waiting(now, s, flow, at_s)
    if not flow.waiting:
        return False
    take_head(now, s, flow, job_at(now.config, now.world, now.cell, s, flow.next), flow.next.tick,
              at_s)
    pass_waiting(now, s, flow)
    return True
