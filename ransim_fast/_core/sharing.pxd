# One cell's tick, from event to event: an arrival, or a job's end. Between events the backlogged
# slices split the carrier by their quotas, and each slice's flows split its share (see `lanes`).
from libc.math cimport INFINITY

from .air cimport whole_groups_s
from .config cimport FULL_BUFFER, MAX_SLICES, SETS, TIME_STEPS, Config, tick_s, whole_vectors
from .cpu cimport tuned_void
from .fastmath cimport higher
from .flows cimport CellTick, charge, depart, take_head
from .jobs cimport Job, job_user, steps_s
from .lanes cimport Lane, close_lane, end_job, joins_flow, look_ahead, open_lane, start_flow
from .quotas cimport split_carrier
from .state cimport Flow, Network, Queue, Scratch, Sender, Split, World

# Slices whose events concern each other: all of a cell's if they lend, or else one alone.
cdef struct Group:
    Lane* lanes  # [slice]
    int first, stop  # its slices, as a range
    const float* guaranteed  # [slice]
    int backlogged  # a bit for each slice
    const Split* split  # for those
    double at_s
    double end_s  # of the next job to end, if nothing arrives before
    int ending  # that job's slice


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


cdef inline const Split* split_for(const CellTick* now, const Group* group, int backlogged) noexcept nogil:
    """Worked out when first needed in the cell's tick, along with those of the sets beside it."""
    cdef int first = backlogged & ~(SETS - 1)
    cdef Split* splits = now.scratch.splits
    if splits[first].turn != now.scratch.turn:
        splits[first].turn = now.scratch.turn
        split_carrier(now.config, group.guaranteed, first, splits + first)
    return splits + backlogged


cdef inline unsigned int next_arrival(const Group* group) noexcept nogil:
    """As a lane's `coming_key`."""
    cdef unsigned int key = group.lanes[group.first].coming_key
    cdef int s
    for s in range(group.first + 1, group.stop):
        key = min(key, group.lanes[s].coming_key)
    return key


cdef inline void advance(Group* group, const Split* split, double to_s) noexcept nogil:
    cdef double used_s
    cdef int s
    for s in range(group.first, group.stop):
        used_s = (to_s - group.at_s) * split.share[s]
        group.lanes[s].airtime_s += used_s
        group.lanes[s].left_s -= used_s
    group.at_s = to_s


cdef inline void find_end(Group* group) noexcept nogil:
    cdef double least_s = INFINITY, end_s
    cdef int ending = group.first, s
    for s in range(group.first, group.stop):
        end_s = group.at_s + group.lanes[s].left_s * group.split.slowdown[s]
        end_s = min(end_s, group.lanes[s].expiry_s)
        ending = s if end_s < least_s else ending
        least_s = min(end_s, least_s)
    group.end_s, group.ending = max(least_s, group.at_s), ending


cdef inline void end_jobs_before(const CellTick* now, Group* group, double until_s) noexcept nogil:
    cdef int s
    while group.end_s < until_s:
        s = group.ending
        advance(group, group.split, group.end_s)
        end_job(now, s, &group.lanes[s], group.at_s)
        group.backlogged &= ~((group.lanes[s].weights == 0) << s)
        group.split = split_for(now, group, group.backlogged)
        find_end(group)


cdef inline void start_job(
    const CellTick* now, Group* group, int s, const Job* job, float arrival_s, double next_arrival_s
) noexcept nogil:
    """One that has its slice to itself, and is sent before the next event, needs no flow there."""
    cdef Lane* lane = &group.lanes[s]
    cdef int user = job_user(job[0])
    cdef Flow flow
    take_head(now, s, &flow, job, now.world.head.tick, arrival_s)
    flow.waiting, flow.weight = 0, now.scratch.weight[user]
    cdef int backlogged = group.backlogged | (flow.weight > 0) << s
    cdef const Split* split = split_for(now, group, backlogged)
    cdef double airtime_s = whole_groups_s(&now.config.air, flow.mbit, now.scratch.seconds_per_mbit[user])
    cdef double end_s = arrival_s + airtime_s * split.slowdown[s]

    # A slice that joins can only slow the others down, so none of their jobs ends any sooner.
    cdef double event_s = min(min(group.end_s, next_arrival_s), arrival_s + now.config.slice[s].drop_s)
    advance(group, group.split, arrival_s)
    if not lane.count and end_s < event_s and flow.weight:
        advance(group, split, end_s)
        depart(now, s, &flow, end_s)
        if group.end_s == INFINITY:
            return
    else:
        start_flow(now, s, lane, &flow, airtime_s)
        group.backlogged, group.split = backlogged, split
    find_end(group)


cdef inline void serve_group(
    const CellTick* now, const float* guaranteed, Lane* lanes, int first, int stop
) noexcept nogil:
    cdef Group group = Group(lanes, first, stop, guaranteed, 0, NULL, 0, 0, 0)
    cdef int s
    for s in range(first, stop):
        group.backlogged |= (lanes[s].weights > 0 or (
            now.config.slice[s].kind == FULL_BUFFER and buffers_in_range(now, s) > 0)) << s
    group.split = split_for(now, &group, group.backlogged)
    find_end(&group)

    cdef unsigned int key = next_arrival(&group)
    cdef const Job* job
    cdef float arrival_s
    while True:
        arrival_s = steps_s(key // MAX_SLICES)
        end_jobs_before(now, &group, arrival_s)
        if key // MAX_SLICES == TIME_STEPS:
            break
        s = first if stop == first + 1 else key % MAX_SLICES  # a constant, for a slice alone
        job = lanes[s].coming
        lanes[s].coming += 1
        look_ahead(s, &lanes[s])
        key = next_arrival(&group)
        if not joins_flow(now, &lanes[s], job):
            start_job(now, &group, s, job, arrival_s, steps_s(key // MAX_SLICES))
    advance(&group, group.split, arrival_s)


cdef inline tuned_void share_cell(const CellTick* now, const float* guaranteed) noexcept nogil:
    cdef const Config* config = now.config
    cdef Lane lanes[MAX_SLICES]
    cdef int s
    now.scratch.turn += 1
    for s in range(config.slices):
        open_lane(now, s, &lanes[s])
    if config.lend_idle_share:
        serve_group(now, guaranteed, lanes, 0, config.slices)
    else:
        for s in range(config.slices):
            serve_group(now, guaranteed, lanes, s, s + 1)
    for s in range(config.slices):
        close_lane(now, s, &lanes[s])
        if config.slice[s].kind == FULL_BUFFER:
            fill_buffers(now, s, lanes[s].airtime_s)
        now.queues[s].tick_airtime_s = lanes[s].airtime_s
