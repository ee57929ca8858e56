# One slice of a cell, while `sharing` serves it: its flows, which split its airtime by their weights.
# Its clock reads the airtime that a flow of weight 1 has had, so a job ends at a fixed reading.
from libc.math cimport INFINITY

from .checks cimport checked
from .config cimport MAX_SLICES, TIME_STEPS, tick_s
from .fastmath cimport higher, lower
from .flows cimport CellTick, charge, depart, discard, expire_waiting, promote
from .jobs cimport Job, job_time_steps, job_user
from .queues cimport first_job_of
from .state cimport LINGERING, Cursor, Flow, Queue

cdef struct Lane:
    Flow* flows
    const Job* first  # of this tick's arrivals
    const Job* coming
    const Job* end
    double weights  # the sum over its flows
    double soonest_s  # the clock's reading at which flow `soonest` ends its job
    double left_s  # the slice's airtime until then
    double expiry_s  # when a FIFO gives up on its head, even in mid-service
    double airtime_s  # in this tick
    unsigned int coming_key  # time steps x MAX_SLICES + slice, so that the least comes first
    int count, soonest


cdef inline float work_s(const CellTick* now, const Flow* flow) noexcept nogil:
    cdef int user = checked(job_user(flow.job), now.world.head.user_end)
    return flow.left_mbit * now.scratch.seconds_per_mbit[user]


cdef inline double on_clock_s(const Flow* flow, double airtime_s) noexcept nogil:
    return airtime_s / flow.weight if flow.weight else INFINITY


cdef inline double read_clock(const Lane* lane) noexcept nogil:
    return lane.soonest_s - lane.left_s / lane.weights if lane.weights else 0


cdef inline void set_clock(const CellTick* now, int s, Lane* lane, double clock_s) noexcept nogil:
    """Once the flows have changed."""
    lane.left_s = (lane.soonest_s - clock_s) * max(lane.weights, 1e-10)
    lane.expiry_s = INFINITY
    if not now.config.fair and lane.count:
        lane.expiry_s = lane.flows.arrival_s + now.config.slice[s].drop_s


cdef inline void find_soonest(Lane* lane) noexcept nogil:
    cdef double least_s = INFINITY, weights = 0
    cdef int best = 0, i
    for i in range(lane.count):
        weights += lane.flows[i].weight
        best = i if lane.flows[i].end_s < least_s else best
        least_s = min(lane.flows[i].end_s, least_s)
    lane.soonest, lane.soonest_s, lane.weights = best, least_s, weights


cdef inline void note_place(const CellTick* now, const Lane* lane, const Flow* flow) noexcept nogil:
    if now.config.fair:
        now.scratch.flow_of[job_user(flow.job)] = flow - lane.flows


cdef inline int place_for(const CellTick* now, const Lane* lane, int user) noexcept nogil:
    """Of the user's flow, or else the first free one. A stale note is caught by its flow's user."""
    if not now.config.fair:
        return 0
    cdef int place = min(now.scratch.flow_of[user], <unsigned int>lane.count)
    return place if job_user(lane.flows[place].job) == user else lane.count


cdef inline void look_ahead(int s, Lane* lane) noexcept nogil:
    """After the last arrival, the key is that of the tick's end."""
    cdef int steps = job_time_steps(lane.coming[0]) | TIME_STEPS * (lane.coming == lane.end)
    lane.coming_key = min(steps, <int>TIME_STEPS) * MAX_SLICES + s


cdef inline void open_lane(const CellTick* now, int s, Lane* lane) noexcept nogil:
    """Take up the flows that the last tick left."""
    cdef Queue* queue = &now.queues[s]
    cdef int i
    lane.flows = now.scratch.serving[s]
    lane.count = queue.flows
    lane.airtime_s = 0
    for i in range(lane.count):
        lane.flows[i] = now.network.flows[now.scratch.flows_read + i]
        lane.flows[i].weight = now.scratch.weight[job_user(lane.flows[i].job)]
        lane.flows[i].end_s = on_clock_s(&lane.flows[i], work_s(now, &lane.flows[i]))
        note_place(now, lane, &lane.flows[i])
    now.scratch.flows_read += lane.count
    find_soonest(lane)
    set_clock(now, s, lane, 0)
    lane.first = lane.coming = first_job_of(now.config, now.world, now.cell, s, 0)
    lane.end = first_job_of(now.config, now.world, now.cell + 1, s, 0)
    look_ahead(s, lane)
    queue.whole_mbit += now.world.sources[now.cell * now.config.slices + s].tick_mbit


cdef inline bint joins_flow(const CellTick* now, Lane* lane, const Job* job) noexcept nogil:
    """A job that finds its flow backlogged waits there, and changes nothing on the air."""
    if not lane.count:
        return False
    cdef int place = place_for(now, lane, job_user(job[0]))
    if place == lane.count:
        return False
    cdef Flow* flow = &lane.flows[place]
    if not flow.waiting:
        flow.next = Cursor(now.world.head.tick, job - lane.first)
    flow.waiting += 1
    return True


cdef inline void start_flow(
    const CellTick* now, int s, Lane* lane, const Flow* new, double airtime_s
) noexcept nogil:
    """For a job that takes `airtime_s` of the carrier."""
    cdef Flow* flow = &lane.flows[checked(lane.count, now.config.slice[s].lane_capacity)]
    cdef double clock_s = read_clock(lane), end_s = clock_s + on_clock_s(new, airtime_s)
    flow[0] = new[0]
    flow.end_s = end_s
    note_place(now, lane, flow)
    lane.soonest += (lane.count - lane.soonest) * (end_s < lane.soonest_s)
    lane.soonest_s = min(end_s, lane.soonest_s)
    lane.count += 1
    lane.weights += new.weight
    set_clock(now, s, lane, clock_s)


cdef inline void replace_head(
    const CellTick* now, int s, Lane* lane, Flow* flow, float at_s, double clock_s
) noexcept nogil:
    if flow.waiting and promote(now, s, flow, at_s):
        flow.end_s = clock_s + on_clock_s(flow, work_s(now, flow))
    else:
        lane.count -= 1
        if lane.count:
            flow[0] = lane.flows[lane.count]
            note_place(now, lane, flow)


cdef inline void end_job(const CellTick* now, int s, Lane* lane, double at_s) noexcept nogil:
    """The soonest one."""
    cdef Flow* flow = &lane.flows[checked(lane.soonest, lane.count)]
    cdef double clock_s = lane.soonest_s if now.config.fair else 0
    if at_s < lane.expiry_s:
        depart(now, s, flow, at_s)
    else:
        discard(now, s, flow.job, flow.mbit, flow.arrival_s, at_s)
    replace_head(now, s, lane, flow, at_s, clock_s)
    find_soonest(lane)
    set_clock(now, s, lane, clock_s)


cdef inline bint is_given_up(const CellTick* now, int s, const Flow* flow) noexcept nogil:
    """At a tick's end. A job that was begun is kept, however old, while its user is there."""
    cdef int user = job_user(flow.job)
    if flow.arrival_s + now.config.slice[s].drop_s > tick_s():
        return False
    return flow.left_mbit == flow.mbit or now.world.cell[user] != now.cell or (
        now.world.users[user].presence == LINGERING
        and now.world.wake_tick[user] <= now.world.head.tick)


cdef inline void close_lane(const CellTick* now, int s, Lane* lane) noexcept nogil:
    """Discard what is too old, and keep the other flows for the next tick."""
    cdef Queue* queue = &now.queues[s]
    cdef Flow* flow
    cdef float end_s = tick_s(), left_s, whole_s, drop_s = now.config.slice[s].drop_s
    cdef double clock_s = read_clock(lane)
    cdef int i = 0
    queue.sent_mbit = queue.hol_delay_s = 0
    while i < lane.count:
        flow = &lane.flows[i]
        whole_s = work_s(now, flow)
        if clock_s + on_clock_s(flow, whole_s) > flow.end_s:
            left_s = lower(max(flow.end_s - clock_s, 0.0) * flow.weight, whole_s)
            flow.left_mbit *= left_s / whole_s
            charge(now, now.cell, job_user(flow.job), whole_s - left_s)
        if is_given_up(now, s, flow):
            discard(now, s, flow.job, flow.mbit, flow.arrival_s,
                    flow.arrival_s + drop_s if flow.left_mbit == flow.mbit else end_s)
            replace_head(now, s, lane, flow, end_s, clock_s)
            continue
        expire_waiting(now, s, flow, end_s)
        flow.arrival_s -= end_s
        flow.begin_s = flow.begin_s - end_s if flow.left_mbit < flow.mbit else 0
        queue.sent_mbit += flow.mbit - flow.left_mbit
        queue.hol_delay_s = higher(-flow.arrival_s, queue.hol_delay_s)
        now.scratch.kept[checked(now.scratch.flows_kept, now.config.flow_capacity)] = flow[0]
        now.scratch.flows_kept += 1
        i += 1
    queue.flows = lane.count
    queue.whole_mbit *= lane.count > 0
