# Plans meet the same users and the same jobs, so plain FIFOs can serve many of them at once, one
# in each lane of a vector. Each lane does the arithmetic of `radio` and `queues`, to the same bits.
from .checks cimport checked
from .config cimport COMPUTE, PLANS, Command, Config, tick_s, whole_vectors
from .control cimport commands_at
from .fastmath cimport higher, lower, only_if
from .jobs cimport Job, job_size_quantile, job_time_s, job_user
from .network cimport finish_tick, start_tick, tick_start_s
from .queues cimport Progress, drain, first_job_of, settle, slowdown_of
from .radio cimport fixed_point, link_of, mean_efficiency, shannon_efficiency
from .state cimport VACANT, Branch, Cell, CellPlans, Queue, Scratch, World

cdef enum:
    FEWEST_PLANS = 6  # that are served sooner at once than in turn

cdef struct ProgressOfPlans:  # a `Progress` for each
    float free_s[PLANS]
    float busy_s[PLANS]
    float sent_mbit[PLANS]
    float delivered_mbit[PLANS]
    double gone_mbit[PLANS]
    int lag[PLANS]
    int index[PLANS]
    int gone[PLANS]
    int on_time[PLANS]
    int dropped[PLANS]


cdef inline void link_plans(
    const Config* config, const World* world, Branch* branches, int count, Scratch* scratch
) noexcept nogil:
    cdef int lanes = whole_vectors(count), c, u, k
    cdef CellPlans* cells = scratch.cell_plans
    cdef const Cell* cell
    for c in range(config.cells):
        for k in range(PLANS):
            cells[c].efficiency_sum[k] = 0
        for k in range(lanes):
            cell = &branches[min(k, count - 1)].network.cells[c]
            cells[c].power[k] = cell.power
            cells[c].activity[k] = cell.power * cell.measured.utilization

    cdef float unwanted[PLANS]
    cdef float efficiency[PLANS]
    cdef float gain, signal, counted, bandwidth_mhz = config.setting.bandwidth_mhz
    cdef CellPlans* own
    for u in range(world.head.user_end):
        if world.users[u].presence == VACANT:
            continue
        for k in range(PLANS):
            unwanted[k] = 1
        for c in range(config.cells):
            gain = world.interference[link_of(config, c, u)]
            for k in range(lanes):
                unwanted[k] += cells[c].activity[k] * gain
        own, signal, counted = &cells[world.cell[u]], world.signal[u], world.counted[u]
        for k in range(lanes):
            efficiency[k] = shannon_efficiency(config, own.power[k] * signal / unwanted[k])
        for k in range(lanes):
            own.efficiency_sum[k] += fixed_point(efficiency[k] * counted)
            scratch.plans_seconds_per_mbit[<size_t>u * PLANS + k] = <float>1 / (bandwidth_mhz * efficiency[k])

    for c in range(config.cells):
        for k in range(count):
            branches[k].network.cells[c].measured.spectral_efficiency = mean_efficiency(
                config, world, c, cells[c].efficiency_sum[k])


cdef inline void drain_plans(
    const Config* config, const World* world, int c, int s, Branch* branches,
    const Command** commands, int count, const Scratch* scratch,
) noexcept nogil:
    """Go over the jobs from the oldest that any plan holds. Each plan joins in at its own head."""
    cdef ProgressOfPlans at
    cdef float slowdown[PLANS]
    cdef int turn[PLANS]  # the job that a plan waits for, among those of one tick
    cdef const Queue* queue
    cdef int lanes = whole_vectors(count), place = c * config.slices + s, lag = 0, i, k
    for k in range(lanes):
        queue = &branches[min(k, count - 1)].network.queues[place]
        slowdown[k] = commands[min(k, count - 1)][c].share[s]
        at.sent_mbit[k], at.lag[k], at.index[k] = queue.sent_mbit, queue.lag, queue.index
    for k in range(lanes):
        slowdown[k] = slowdown_of(slowdown[k])
        lag = max(lag, at.lag[k])
    for k in range(PLANS):
        at.free_s[k] = at.busy_s[k] = at.delivered_mbit[k] = at.gone_mbit[k] = 0
        at.gone[k] = at.on_time[k] = at.dropped[k] = 0

    cdef const Job* first
    cdef const float* seconds_per_mbit
    cdef float deadline_s = config.slice[s].deadline_s, drop_s = config.slice[s].drop_s
    cdef float end_s = tick_s(), arrival_s, mbit, begin_s, finish_s, leave_s
    cdef int jobs, earliest
    cdef int leaves, is_dropped, going_on  # 0 or 1
    while lag >= 0:
        first = first_job_of(config, world, c, s, lag)
        earliest = jobs = first_job_of(config, world, c + 1, s, lag) - first
        for k in range(lanes):
            turn[k] = at.index[k] + (jobs + 1) * (at.lag[k] != lag)
            earliest = min(earliest, turn[k])
        for i in range(earliest, jobs):
            arrival_s = job_time_s(first[i]) - lag * end_s
            mbit = config.slice[s].sizes_mbit[job_size_quantile(first[i])]
            seconds_per_mbit = scratch.plans_seconds_per_mbit + <size_t>PLANS * checked(
                job_user(first[i]), world.head.user_end)
            going_on = 0
            for k in range(lanes):
                begin_s = higher(at.free_s[k], arrival_s)
                finish_s = begin_s + (mbit - at.sent_mbit[k]) * (slowdown[k] * seconds_per_mbit[k])
                leave_s = lower(finish_s, arrival_s + drop_s)
                leaves = (turn[k] == i) & (leave_s <= end_s)
                is_dropped = leaves & (finish_s > arrival_s + drop_s)
                turn[k] += leaves
                at.dropped[k] += is_dropped
                at.on_time[k] += leaves & (finish_s <= arrival_s + deadline_s)
                at.busy_s[k] += only_if(leaves, leave_s - begin_s)
                at.gone_mbit[k] += only_if(leaves, mbit)
                at.delivered_mbit[k] += only_if(leaves - is_dropped, mbit)
                at.sent_mbit[k] = only_if(not leaves, at.sent_mbit[k])
                at.free_s[k] = only_if(leaves, leave_s) + only_if(not leaves, at.free_s[k])
                going_on |= (i < turn[k]) & (turn[k] < jobs)
            if not going_on:  # this exit also keeps GCC from fusing two jobs, and losing the vectors
                break
        for k in range(lanes):
            at.gone[k] += (turn[k] - at.index[k]) * (at.lag[k] == lag)
            at.index[k] += (turn[k] * (turn[k] < jobs) - at.index[k]) * (at.lag[k] == lag)
            at.lag[k] -= turn[k] == jobs
        lag -= 1

    for k in range(count):
        settle(config, world, c, s, &branches[k].network.queues[place], commands[k][c].share[s],
               scratch.plans_seconds_per_mbit + k, PLANS,
               Progress(at.free_s[k], at.busy_s[k], at.sent_mbit[k], at.delivered_mbit[k],
                        at.gone_mbit[k], at.lag[k], at.index[k], at.gone[k], at.on_time[k],
                        at.dropped[k]))


cdef inline void serve_plans(
    const Config* config, const World* world, Branch* branches, int count, Scratch* scratch
) noexcept nogil:
    """`serve` for up to PLANS branches. Traces, and jobs for a GPU, are served plan by plan."""
    cdef const Command* commands[PLANS]
    cdef int first_new[PLANS]
    cdef size_t now = commands_at(config, &branches.control, world.head.tick - 1) - branches.control.line
    cdef int c, s, k
    for k in range(count):
        commands[k] = branches[k].control.line + now
        first_new[k] = start_tick(config, &branches[k].network, commands[k])
    link_plans(config, world, branches, count, scratch)
    for c in range(config.cells):
        for s in range(config.slices):
            if config.slice[s].kind != COMPUTE and not config.slice[s].replayed:
                drain_plans(config, world, c, s, branches, commands, count, scratch)
                continue
            for k in range(count):
                drain(config, world, c, s, &branches[k].network.queues[c * config.slices + s],
                      commands[k][c].share[s], tick_start_s(config, world),
                      scratch.plans_seconds_per_mbit + k, PLANS, scratch,
                      &branches[k].network if config.slice[s].kind == COMPUTE else NULL, NULL)
    for k in range(count):
        finish_tick(config, world, &branches[k].network, first_new[k], scratch, NULL)
