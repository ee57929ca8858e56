# Plans meet the same users and the same jobs, so plain FIFOs can serve many of them at once, one
# in each lane of a vector. Each lane does the arithmetic of `radio` and `queues`, to the same bits.
from .checks cimport checked
from .config cimport COMPUTE, PLANS, Command, Config, tick_s
from .control cimport commands_at
from .fastmath cimport higher, lower, only_if
from .gpu cimport admit
from .jobs cimport Job, job_time_s, job_user, offload_draw
from .network cimport finish_tick, start_tick, tick_start_s
from .queues cimport Progress, first_job_of, job_mbit, settle, slowdown_of
from .radio cimport fixed_point, link_of, mean_efficiency, shannon_efficiency
from .state cimport VACANT, Branch, Cell, CellPlans, Queue, Scratch, World

cdef enum:
    FEWEST_PLANS = 6  # that are served sooner at once than in turn

cdef struct ProgressOfPlans:  # a `Progress` for each
    float free_s[PLANS]
    float busy_s[PLANS]
    float sent_mbit[PLANS]
    double gone_mbit[PLANS]
    int lag[PLANS]
    int index[PLANS]
    int gone[PLANS]
    int missed[PLANS]  # late or dropped
    int dropped[PLANS]


cdef inline void link_plans(
    const Config* config, const World* world, Branch* branches, int count, Scratch* scratch
) noexcept nogil:
    cdef int c, u, k
    cdef CellPlans* cells = scratch.cell_plans
    cdef const Cell* cell
    for c in range(config.cells):
        for k in range(PLANS):
            cells[c].efficiency_sum[k] = 0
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
            for k in range(PLANS):
                unwanted[k] += cells[c].activity[k] * gain
        own, signal, counted = &cells[world.cell[u]], world.signal[u], world.counted[u]
        for k in range(PLANS):
            efficiency[k] = shannon_efficiency(config, own.power[k] * signal / unwanted[k])
        for k in range(PLANS):
            own.efficiency_sum[k] += fixed_point(efficiency[k] * counted)
            scratch.plans_seconds_per_mbit[<size_t>u * PLANS + k] = <float>1 / (bandwidth_mhz * efficiency[k])

    for c in range(config.cells):
        for k in range(count):
            branches[k].network.cells[c].measured.spectral_efficiency = mean_efficiency(
                config, world, c, cells[c].efficiency_sum[k])


cdef inline void drain_plans(
    const Config* config, const World* world, int c, int s, Branch* branches,
    const Command** commands, int count, const Scratch* scratch, bint to_gpus,
) noexcept nogil:
    """Go over the jobs from the oldest that any plan holds. Each plan joins in at its own head.

    The recursion runs on past the tick's end, so that no job waits for the test of the one before.
    """
    cdef ProgressOfPlans at
    cdef float slowdown[PLANS]
    cdef float leave_s[PLANS]  # of the latest job, or 0 until the plan joins in
    cdef float head_sent_mbit[PLANS]  # 0 once it has
    cdef const Queue* queue
    cdef int place = c * config.slices + s, lag = 0, i, k
    for k in range(PLANS):
        queue = &branches[min(k, count - 1)].network.queues[place]
        slowdown[k] = commands[min(k, count - 1)][c].share[s]
        at.sent_mbit[k], at.lag[k], at.index[k] = queue.sent_mbit, queue.lag, queue.index
    for k in range(PLANS):
        slowdown[k] = slowdown_of(slowdown[k])
        head_sent_mbit[k] = at.sent_mbit[k]
        lag = max(lag, at.lag[k])
    for k in range(PLANS):
        leave_s[k] = at.free_s[k] = at.busy_s[k] = at.gone_mbit[k] = 0
        at.gone[k] = at.missed[k] = at.dropped[k] = 0

    cdef int start[PLANS]  # the job at which a plan joins in, among those of one tick
    cdef int stop[PLANS]  # the first after that which has not left
    cdef int is_sent[PLANS]
    cdef const Job* first
    cdef const float* seconds_per_mbit
    cdef float deadline_s = config.slice[s].deadline_s, drop_s = config.slice[s].drop_s
    cdef float end_s = tick_s(), arrival_s, mbit, begin_s, finish_s, draw
    cdef double start_s = tick_start_s(config, world)
    cdef int jobs, earliest
    cdef int leaves, is_dropped  # 0 or 1
    while lag >= 0:
        first = first_job_of(config, world, c, s, lag)
        earliest = jobs = first_job_of(config, world, c + 1, s, lag) - first
        for k in range(PLANS):
            start[k] = stop[k] = at.index[k] + (jobs + 1) * (at.lag[k] != lag)
            earliest = min(earliest, start[k])
        for i in range(earliest, jobs):
            arrival_s = job_time_s(first[i]) - lag * end_s
            mbit = job_mbit(config, world, s, first + i)
            seconds_per_mbit = scratch.plans_seconds_per_mbit + <size_t>PLANS * checked(
                job_user(first[i]), world.head.user_end)
            for k in range(PLANS):
                begin_s = higher(leave_s[k], arrival_s)
                finish_s = begin_s + (mbit - head_sent_mbit[k]) * (slowdown[k] * seconds_per_mbit[k])
                leave_s[k] = only_if(i >= start[k], lower(finish_s, arrival_s + drop_s))
                head_sent_mbit[k] = only_if(i < start[k], head_sent_mbit[k])
                leaves = (i >= start[k]) & (leave_s[k] <= end_s)
                is_dropped = leaves & (finish_s > arrival_s + drop_s)
                is_sent[k] = leaves - is_dropped
                stop[k] += leaves
                at.dropped[k] += is_dropped
                at.missed[k] += leaves & (finish_s > arrival_s + deadline_s)
                at.busy_s[k] += only_if(leaves, leave_s[k] - begin_s)
                at.gone_mbit[k] += only_if(leaves, mbit)
                at.free_s[k] = only_if(leaves, leave_s[k]) + only_if(not leaves, at.free_s[k])
            if to_gpus:
                draw = offload_draw(first[i], world.head.offload_key)
                for k in range(count):
                    if is_sent[k]:
                        admit(config, &branches[k].network, c, s, mbit, draw, start_s + arrival_s,
                              start_s + leave_s[k], 0, 0)
        for k in range(PLANS):
            at.sent_mbit[k] = only_if(stop[k] == start[k], at.sent_mbit[k])
            at.gone[k] += stop[k] - start[k]
            at.index[k] += (stop[k] * (stop[k] < jobs) - at.index[k]) * (at.lag[k] == lag)
            at.lag[k] -= stop[k] == jobs
        lag -= 1

    for k in range(PLANS if to_gpus else 0):  # only the dropped have ended
        at.gone[k] = at.missed[k] = at.dropped[k]
    for k in range(count):  # with no `dropped_mbit`, as nothing reads a branch's totals
        settle(config, world, c, s, &branches[k].network.queues[place], commands[k][c].share[s],
               scratch.plans_seconds_per_mbit + k, PLANS,
               Progress(at.free_s[k], at.busy_s[k], at.sent_mbit[k], 0, at.gone_mbit[k], at.lag[k],
                        at.index[k], at.gone[k], at.missed[k] - at.dropped[k], at.dropped[k]))


cdef inline void serve_plans(
    const Config* config, const World* world, Branch* branches, int count, Scratch* scratch
) noexcept nogil:
    """`serve` for up to PLANS branches."""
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
            if config.slice[s].kind == COMPUTE:  # a constant lets the compiler keep all in registers
                drain_plans(config, world, c, s, branches, commands, count, scratch, True)
            else:
                drain_plans(config, world, c, s, branches, commands, count, scratch, False)
    for k in range(count):
        finish_tick(config, world, &branches[k].network, first_new[k], scratch, NULL)
