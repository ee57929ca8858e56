# One cell's tick, from event to event: an arrival, or a job's end. Between events the backlogged
# slices split the carrier by their quotas, and each slice's flows split its share by their weights.
# A slice's clock reads the airtime that a flow of weight 1 has had, so a job ends at a fixed reading.
from libc.math cimport INFINITY

from .air cimport whole_groups_s
from .checks cimport checked
from .config cimport FULL_BUFFER, MAX_SLICES, Config, tick_s, whole_vectors
from .fastmath cimport higher, lower
from .flows cimport CellTick, charge, depart, discard, expire_waiting, promote, take_head
from .jobs cimport Job, job_time_s, job_user
from .queues cimport first_job_of
from .quotas cimport split_carrier
from .state cimport LINGERING, Cursor, Flow, Network, Queue, Scratch, Sender, Split, World

cdef struct Lane:  # one slice
    Flow* flows
    const Job* first  # of this tick's arrivals
    const Job* coming
    const Job* end
    float coming_s, clock_s, airtime_s
    float weights, per_weight  # the sum over its flows, and its inverse
    float soonest_s  # the clock's reading at which `soonest` ends
    int count, soonest


cdef inline void weigh_users(
    const Config* config, const World* world, Network* network, Scratch* scratch
) noexcept nogil:
    """Equal weights, but for a user who is out of range, and for LTE's proportional fairness.

    That serves first whoever has had the least airtime lately. A steep weight on a longer memory
    does the same without swinging from tick to tick.
    """
    cdef int users = whole_vectors(world.head.user_end), u
    cdef float* weight = scratch.weight
    cdef const float* efficiency = scratch.efficiency
    cdef float least = config.least_served_efficiency, usage
    for u in range(users):
        weight[u] = efficiency[u] >= least
    cdef float* used_s = network.used_s
    for u in range(users if config.is_lte and config.fair else 0):
        used_s[u] = <float>0.75 * used_s[u] + <float>1e-3
        usage = used_s[u] * used_s[u]
        weight[u] *= <float>1e-4 / (usage * usage)


cdef inline float work_s(const CellTick* now, const Flow* flow) noexcept nogil:
    cdef int user = checked(job_user(flow.job), now.world.head.user_end)
    return flow.left_mbit * now.scratch.seconds_per_mbit[user]


cdef inline float on_clock_s(const Flow* flow, float airtime_s) noexcept nogil:
    return airtime_s / flow.weight if flow.weight else <float>INFINITY


cdef inline void find_soonest(Lane* lane) noexcept nogil:
    """It also sets the clock back to zero, as the weights differ by more than a float can hold."""
    cdef float least_s = INFINITY, weights = 0
    cdef int best = 0, i
    for i in range(lane.count):
        lane.flows[i].end_s -= lane.clock_s
        weights += lane.flows[i].weight
        best = i if lane.flows[i].end_s < least_s else best
        least_s = lower(lane.flows[i].end_s, least_s)
    lane.soonest = best
    lane.soonest_s = least_s
    lane.clock_s = 0
    lane.weights = weights
    lane.per_weight = <float>1 / higher(weights, 1e-10)


cdef inline void note_place(const CellTick* now, const Lane* lane, const Flow* flow) noexcept nogil:
    if now.config.fair:
        now.scratch.flow_of[job_user(flow.job)] = flow - lane.flows


cdef inline int place_for(const CellTick* now, const Lane* lane, int user) noexcept nogil:
    """Of the user's flow, or else the first free one. A stale note is caught by its flow's user."""
    if not now.config.fair:
        return 0
    cdef int place = min(now.scratch.flow_of[user], <unsigned int>lane.count)
    return place if job_user(lane.flows[place].job) == user else lane.count


cdef inline void look_ahead(Lane* lane) noexcept nogil:
    lane.coming_s = job_time_s(lane.coming[0]) if lane.coming < lane.end else <float>INFINITY


cdef inline void open_lane(const CellTick* now, int s, Lane* lane) noexcept nogil:
    """Take up the flows that the last tick left."""
    cdef Queue* queue = &now.queues[s]
    cdef int i
    lane.flows = now.scratch.serving[s]
    lane.count = queue.flows
    lane.clock_s = lane.airtime_s = 0
    for i in range(lane.count):
        lane.flows[i] = now.network.flows[now.scratch.flows_read + i]
        lane.flows[i].weight = now.scratch.weight[job_user(lane.flows[i].job)]
        lane.flows[i].end_s = on_clock_s(&lane.flows[i], work_s(now, &lane.flows[i]))
        note_place(now, lane, &lane.flows[i])
    now.scratch.flows_read += lane.count
    find_soonest(lane)
    lane.first = lane.coming = first_job_of(now.config, now.world, now.cell, s, 0)
    lane.end = first_job_of(now.config, now.world, now.cell + 1, s, 0)
    look_ahead(lane)
    queue.whole_mbit += now.world.sources[now.cell * now.config.slices + s].tick_mbit


cdef inline void arrive(const CellTick* now, int s, Lane* lane, float at_s) noexcept nogil:
    cdef const Job* job = lane.coming
    cdef Flow* flow = lane.flows
    cdef int tick = now.world.head.tick, found = place_for(now, lane, job_user(job[0]))
    lane.coming += 1
    look_ahead(lane)
    flow += checked(found, now.config.slice[s].lane_capacity)
    if found < lane.count:
        if not flow.waiting:
            flow.next = Cursor(tick, job - lane.first)
        flow.waiting += 1
        return
    take_head(now, s, flow, job, tick, at_s)
    note_place(now, lane, flow)
    flow.waiting = 0
    flow.weight = now.scratch.weight[job_user(flow.job)]
    find_soonest(lane)
    flow.end_s = on_clock_s(flow, whole_groups_s(
        &now.config.air, flow.mbit, now.scratch.seconds_per_mbit[job_user(flow.job)]))
    lane.soonest = found if flow.end_s < lane.soonest_s else lane.soonest
    lane.soonest_s = lower(flow.end_s, lane.soonest_s)
    lane.count += 1
    lane.weights += flow.weight
    lane.per_weight = <float>1 / higher(lane.weights, 1e-10)


cdef inline void replace_head(
    const CellTick* now, int s, Lane* lane, Flow* flow, float at_s
) noexcept nogil:
    if flow.waiting and promote(now, s, flow, at_s):
        flow.end_s = lane.clock_s + on_clock_s(flow, work_s(now, flow))
    else:
        lane.count -= 1
        flow[0] = lane.flows[lane.count]
        note_place(now, lane, flow)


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
    cdef int i = 0
    queue.sent_mbit = queue.hol_delay_s = 0
    while i < lane.count:
        flow = &lane.flows[i]
        whole_s = work_s(now, flow)
        if lane.clock_s + on_clock_s(flow, whole_s) > flow.end_s:
            left_s = lower(higher(flow.end_s - lane.clock_s, 0) * flow.weight, whole_s)
            flow.left_mbit *= left_s / whole_s
            charge(now, now.cell, job_user(flow.job), whole_s - left_s)
        if is_given_up(now, s, flow):
            discard(now, s, flow.job, flow.mbit, flow.arrival_s,
                    flow.arrival_s + drop_s if flow.left_mbit == flow.mbit else end_s)
            replace_head(now, s, lane, flow, end_s)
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


cdef inline int buffers_in_range(const CellTick* now, int s) noexcept nogil:
    cdef const int* first = now.world.first_sender[s] + now.cell
    cdef int count = 0, i
    for i in range(first[0], first[1]):
        count += now.scratch.weight[now.world.senders[s][i].user] > 0
    return count


cdef inline void fill_buffers(const CellTick* now, int s, float airtime_s) noexcept nogil:
    """A full-buffer slice's users split its airtime equally, if they are in range."""
    cdef const int* first = now.world.first_sender[s] + now.cell
    cdef const Sender* senders = now.world.senders[s]
    cdef Queue* queue = &now.queues[s]
    cdef float target_mbit = now.config.slice[s].session_mbit_per_s * tick_s(), mbit
    cdef int sharing = max(buffers_in_range(now, s), 1), i
    for i in range(first[0], first[1]):
        mbit = airtime_s / (sharing * now.scratch.seconds_per_mbit[senders[i].user])
        charge(now, now.cell, senders[i].user, airtime_s / sharing)
        queue.delivered_mbit += mbit
        queue.served_mbit += mbit
        queue.shortfall_mbit += higher(target_mbit - mbit, 0)


cdef inline const Split* split_for(
    const CellTick* now, const float* guaranteed, int backlogged
) noexcept nogil:
    """Worked out once in a tick for each set of backlogged slices that occurs."""
    cdef Split* split = &now.scratch.splits[backlogged]
    cdef int s
    if split.turn != now.scratch.turn:
        split.turn = now.scratch.turn
        split_carrier(now.config, guaranteed, backlogged, split.share)
        for s in range(now.config.slices):
            split.slowdown[s] = <float>1 / higher(split.share[s], 1e-20)
    return split


cdef inline void share_cell(const CellTick* now, const float* guaranteed) noexcept nogil:
    cdef const Config* config = now.config
    cdef Lane lanes[MAX_SLICES]
    cdef Lane* lane
    cdef Flow* flow
    cdef const Split* split
    cdef float at_s = 0, next_s, end_s, used_s
    cdef int slices = config.slices, always = 0, backlogged, s, event
    now.scratch.turn += 1
    for s in range(slices):
        open_lane(now, s, &lanes[s])
        always |= (config.slice[s].kind == FULL_BUFFER and buffers_in_range(now, s) > 0) << s
    backlogged = always
    for s in range(slices):
        backlogged |= (lanes[s].weights > 0) << s

    while True:
        # An event is 2 × slice for an arrival, or one more for a job's end.
        split = split_for(now, guaranteed, backlogged)
        next_s, event = tick_s(), -1
        for s in range(slices):
            lane = &lanes[s]
            end_s = at_s + (lane.soonest_s - lane.clock_s) * (higher(lane.weights, 1e-10) * split.slowdown[s])
            if not config.fair and lane.count:  # a FIFO gives up even in mid-service
                end_s = lower(end_s, lane.flows.arrival_s + <float>config.slice[s].drop_s)
            event = 2 * s + (end_s <= lane.coming_s) if lower(end_s, lane.coming_s) < next_s else event
            next_s = lower(lower(end_s, lane.coming_s), next_s)
        next_s = higher(next_s, at_s)
        for s in range(slices):
            used_s = (next_s - at_s) * split.share[s]
            lanes[s].airtime_s += used_s
            lanes[s].clock_s += used_s * lanes[s].per_weight
        at_s = next_s
        if event < 0:
            break

        s = event >> 1
        lane = &lanes[s]
        if event & 1:
            flow = &lane.flows[checked(lane.soonest, lane.count)]
            if config.fair or at_s < flow.arrival_s + <float>config.slice[s].drop_s:
                depart(now, s, flow, at_s)
            else:
                discard(now, s, flow.job, flow.mbit, flow.arrival_s, at_s)
            replace_head(now, s, lane, flow, at_s)
            find_soonest(lane)
            backlogged &= ~((lane.weights == 0) << s)
        else:
            arrive(now, s, lane, at_s)
            backlogged |= (lane.weights > 0) << s

    for s in range(slices):
        close_lane(now, s, &lanes[s])
        if config.slice[s].kind == FULL_BUFFER:
            fill_buffers(now, s, lanes[s].airtime_s)
        now.queues[s].tick_airtime_s = lanes[s].airtime_s
