# An episode is one flat block of bytes in three parts:
#   World    users and their arrivals, which no command can change
#   Control  the rule's memory and the line of delayed commands
#   Network  queues and GPUs, which commands do change
# The structs of those names hold pointers into the block and are rebuilt on every call.
from libc.stdint cimport uint32_t, uint64_t

from .config cimport BATCH, MAX_SLICES, PLANS, SETS, Command, Config, whole_vectors
from .jobs cimport Job

cdef enum:
    RULE_MEMORY = 2 * MAX_SLICES
    NEVER = 0x7FFFFFFF

cdef enum Presence:
    VACANT, ACTIVE, LINGERING  # a user who left keeps its link until its last job must be gone

cdef enum Outcome:
    ON_TIME, LATE, DROPPED

cdef struct User:
    uint64_t stream, job_stream
    int presence, slice, home, heading, burst
    bint sending
    uint32_t phase
    int end_tick, toggle_tick

# What a user on a terrain keeps for its life.
cdef struct Whereabouts:
    int home  # the cell in whose area it walks
    bint is_indoor
    float height_m, depth_m, wall_db

cdef struct Sender:
    uint32_t phase
    int user

cdef struct SizedJob:
    Job job
    float mbit

cdef struct Burst:
    uint64_t stream
    int start_tick, end_tick, cell, slice, sessions
    bint announced

# The traffic of one cell and slice.
cdef struct Source:
    uint64_t birth_stream, job_stream
    double next_birth_tick, poisson_credit
    double tick_mbit, step_mbit
    int step_arrivals, sessions, announced
    int spare_user  # the latest session that a replayed job started

cdef struct WorldHead:
    uint64_t seed, tenant_stream, group_key, offload_key, replay_key
    double tenants, next_tenant_tick
    int tick  # the one being drawn, or the next between calls
    int redrawn_tick  # from which the future was first redrawn, or 0
    int user_end  # every slot from here on is vacant
    int first_vacant  # no slot before this one is
    int last_group  # the one group that is drawn but not yet announced
    int slot[MAX_SLICES]  # of the latest tick, in each slice's window of arrivals
    bint overflowed

cdef struct World:
    WorldHead* head
    Source* sources  # [cell][slice]
    double* drift_phase  # [cell]
    Burst* bursts
    int* attached  # [cell] active users
    User* users
    float* x_m  # [user]
    float* y_m
    int* wake_tick  # [user] its next event
    int* cell  # [user] serving cell
    float* counted  # [user] 1 while active
    float* signal  # [user] gain from the serving cell, over noise
    float* interference  # [cell][user] the same from every other cell
    float* shadow_db  # [cell][user]
    Sender* senders[MAX_SLICES]  # ordered by cell, then phase
    int* first_sender[MAX_SLICES]  # [cell + 1]
    Job* jobs[MAX_SLICES]  # [window][job_capacity], ordered by cell, then time
    int* first_job[MAX_SLICES]  # [window][cell + 1]
    float* job_mbit[MAX_SLICES]  # like `jobs`, for a replayed slice
    SizedJob* staged  # a tick's replayed jobs, before they are ordered
    Whereabouts* whereabouts  # [user]; this and the next two only on a terrain
    float* sight  # [user][cell], as in a View
    float* shadow

# A FIFO is a cursor into the world's arrivals, so copying one copies no jobs.
cdef struct Queue:
    double whole_mbit  # counting the head job in full
    double delivered_mbit, airtime_s  # since the episode began
    float sent_mbit, hol_delay_s, tick_airtime_s
    float served_mbit, shortfall_mbit  # of a full buffer, in this step
    int flows  # in place of the cursor, where the cell is served by event
    int lag, index  # the head job: ticks ago, and place among that tick's arrivals
    int outcomes[3]

cdef struct Cursor:
    int tick, index  # a job's place among its cell's arrivals in that tick

cdef struct Flow:
    Job job  # at its head
    float mbit, left_mbit
    float arrival_s, begin_s  # from the start of the tick being served
    double end_s  # on its slice's clock; a float is too coarse, as weights differ so widely
    float weight
    int tick  # in which the head arrived
    int waiting  # jobs behind the head
    Cursor next  # the first of those

# Jobs whose last bits have been sent. Vector loops also run over the stale ones past `count`.
cdef struct Departures:
    Job job[BATCH]
    float mbit[BATCH]
    float left_mbit[BATCH]  # what was sent in this tick
    float arrival_s[BATCH]
    float begin_s[BATCH]
    float at_s[BATCH]
    int tick[BATCH]
    int slice[BATCH]
    int count

# How a cell's carrier is split while certain slices are backlogged.
cdef struct Split:
    float share[MAX_SLICES]
    float slowdown[MAX_SLICES]
    long long turn  # for which it holds, in the first of every SETS

# What a rule sees of its cell after a tick.
cdef struct Measurement:
    float arrival_mbit_per_s[MAX_SLICES]
    float announced_mbit_per_s[MAX_SLICES]
    float queue_mbit[MAX_SLICES]
    float spectral_efficiency, utilization, edge_wait_s, cloud_wait_s

cdef struct Cell:
    Measurement measured
    double edge_free_s
    float efficiency_sum, utilization_sum, energy_sum
    float offload, power  # now in effect
    float repeated_s  # of the last tick's airtime, that of retransmissions after collisions
    float crowded  # the chance that they take a job's turn in this one
    int cloud_done

cdef struct GpuJob:
    double arrival_s, ready_s, done_s, expiry_s
    double work_s  # GPU time still needed
    float mbit, efficiency
    float air_s  # what slots and retransmissions add to its latency
    int cell, slice
    unsigned char offloaded, dropped

cdef struct NetworkHead:
    int gpu_jobs, flows
    bint overflowed

cdef struct Network:
    NetworkHead* head
    Cell* cells
    Queue* queues  # [cell][slice]
    float* used_s  # [user] its airtime, fading from tick to tick, with lte
    Flow* flows  # ordered by cell, then slice
    GpuJob* gpu_jobs

cdef struct Control:
    float* memory  # [cell][RULE_MEMORY]
    Command* line  # [delay_ticks + 1][cell]

cdef struct Episode:
    World world
    Control control
    Network network

# One plan's own part of an episode.
cdef struct Branch:
    Control control
    Network network

# A cell under each of several plans.
cdef struct CellPlans:
    float power[PLANS]
    float activity[PLANS]  # power x utilisation
    long long efficiency_sum[PLANS]

# What the neighbours' bursts do to a user's blocks in this tick, with lte.
cdef struct Collisions:
    float exposed  # the chance that a block is coded too lightly to survive a burst
    float hit  # that it meets one
    float again  # that its retransmission fails too
    float repeated  # the share of the user's airtime that goes on retransmissions

# Working memory for one call.
cdef struct Scratch:
    float* efficiency  # [user]
    float* seconds_per_mbit  # [user] with the whole carrier
    float* weight  # [user] its claim on its slice's airtime; 0 while out of range
    Collisions* collisions  # [user]
    int* fixed_point  # [user]
    int* sharing  # [gpu job] those on the cloud processor
    Command* effective_sum  # [cell]
    Command* pending_sum  # [cell]
    Flow* serving[MAX_SLICES]  # the flows of the cell being served
    unsigned int* flow_of  # [user] its place among them, if it has one
    Flow* kept  # those that outlast the tick
    Split* splits  # [set of backlogged slices]
    long long turn  # counts the cells served
    int flows_read, flows_kept
    Departures* departures  # not yet delivered
    CellPlans* cell_plans  # [cell]; this and the next only for a call that serves plans at once
    float* plans_seconds_per_mbit  # [user][PLANS]
    int rule_faults  # what the rule has returned, joined with |

cdef struct Arena:
    char* base  # NULL when only measuring
    size_t used


cdef inline void* carve(Arena* arena, size_t size) noexcept nogil:
    cdef size_t start = arena.used
    arena.used += (size + 15) // 16 * 16
    return <void*>(<size_t>arena.base + start)


cdef inline void bind_world(const Config* config, Arena* arena, World* world) noexcept nogil:
    cdef size_t cells = config.cells, users = config.user_capacity, window
    cdef int s
    world.head = <WorldHead*>carve(arena, sizeof(WorldHead))
    world.sources = <Source*>carve(arena, cells * config.slices * sizeof(Source))
    world.drift_phase = <double*>carve(arena, cells * sizeof(double))
    world.bursts = <Burst*>carve(
        arena, (config.scripted_bursts + config.group_capacity) * sizeof(Burst))
    world.attached = <int*>carve(arena, cells * sizeof(int))
    world.users = <User*>carve(arena, users * sizeof(User))
    world.x_m = <float*>carve(arena, users * sizeof(float))
    world.y_m = <float*>carve(arena, users * sizeof(float))
    world.wake_tick = <int*>carve(arena, users * sizeof(int))
    world.cell = <int*>carve(arena, users * sizeof(int))
    world.counted = <float*>carve(arena, users * sizeof(float))
    world.signal = <float*>carve(arena, users * sizeof(float))
    world.interference = <float*>carve(arena, cells * users * sizeof(float))
    world.shadow_db = <float*>carve(
        arena, cells * users * sizeof(float) if config.shadow_sd_db > 0 else 0)
    for s in range(config.slices):
        window = config.slice[s].window
        world.senders[s] = <Sender*>carve(arena, config.slice[s].sender_capacity * sizeof(Sender))
        world.first_sender[s] = <int*>carve(arena, (cells + 1) * sizeof(int))
        world.first_job[s] = <int*>carve(arena, window * (cells + 1) * sizeof(int))
        world.jobs[s] = <Job*>carve(arena, window * config.slice[s].job_capacity * sizeof(Job))
        world.job_mbit[s] = <float*>carve(
            arena, config.slice[s].replayed * window * config.slice[s].job_capacity * sizeof(float))
    world.staged = <SizedJob*>carve(arena, config.staged_capacity * sizeof(SizedJob))
    users *= config.terrain != 0
    world.whereabouts = <Whereabouts*>carve(arena, users * sizeof(Whereabouts))
    world.sight = <float*>carve(arena, users * whole_vectors(config.cells) * sizeof(float))
    world.shadow = <float*>carve(arena, users * whole_vectors(config.cells) * sizeof(float))


cdef inline void bind_control(const Config* config, Arena* arena, Control* control) noexcept nogil:
    control.memory = <float*>carve(arena, config.cells * RULE_MEMORY * sizeof(float))
    control.line = <Command*>carve(arena, (config.delay_ticks + 1) * config.cells * sizeof(Command))


cdef inline void bind_network(const Config* config, Arena* arena, Network* network) noexcept nogil:
    network.head = <NetworkHead*>carve(arena, sizeof(NetworkHead))
    network.cells = <Cell*>carve(arena, config.cells * sizeof(Cell))
    network.queues = <Queue*>carve(arena, config.cells * config.slices * sizeof(Queue))
    network.used_s = <float*>carve(arena, config.is_lte * config.user_capacity * sizeof(float))
    network.flows = <Flow*>carve(arena, config.flow_capacity * sizeof(Flow))
    network.gpu_jobs = <GpuJob*>carve(arena, config.gpu_capacity * sizeof(GpuJob))


cdef inline size_t bind_episode(const Config* config, char* base, Episode* episode) noexcept nogil:
    """Point `episode` into the block at `base`, and return the block's size."""
    cdef Arena arena = Arena(base, 0)
    bind_world(config, &arena, &episode.world)
    bind_control(config, &arena, &episode.control)
    bind_network(config, &arena, &episode.network)
    return arena.used


cdef inline size_t bind_branch(const Config* config, char* base, Branch* branch) noexcept nogil:
    cdef Arena arena = Arena(base, 0)
    bind_control(config, &arena, &branch.control)
    bind_network(config, &arena, &branch.network)
    return arena.used


cdef inline size_t bind_scratch(
    const Config* config, bint for_plans, char* base, Scratch* scratch
) noexcept nogil:
    cdef Arena arena = Arena(base, 0)
    cdef int s
    scratch.rule_faults = scratch.turn = 0
    scratch.efficiency = <float*>carve(&arena, config.user_capacity * sizeof(float))
    scratch.seconds_per_mbit = <float*>carve(&arena, config.user_capacity * sizeof(float))
    scratch.weight = <float*>carve(&arena, config.by_event * config.user_capacity * sizeof(float))
    scratch.collisions = <Collisions*>carve(
        &arena, config.is_lte * config.user_capacity * sizeof(Collisions))
    scratch.fixed_point = <int*>carve(&arena, config.user_capacity * sizeof(int))
    scratch.sharing = <int*>carve(&arena, config.gpu_capacity * sizeof(int))
    scratch.effective_sum = <Command*>carve(&arena, config.cells * sizeof(Command))
    scratch.pending_sum = <Command*>carve(&arena, config.cells * sizeof(Command))
    for s in range(config.slices):
        scratch.serving[s] = <Flow*>carve(&arena, config.slice[s].lane_capacity * sizeof(Flow))
    scratch.flow_of = <unsigned int*>carve(&arena, config.fair * config.user_capacity * sizeof(int))
    scratch.kept = <Flow*>carve(&arena, config.flow_capacity * sizeof(Flow))
    scratch.splits = <Split*>carve(
        &arena, config.by_event * max(1 << config.slices, <int>SETS) * sizeof(Split))
    scratch.departures = <Departures*>carve(&arena, config.by_event * sizeof(Departures))
    scratch.cell_plans = <CellPlans*>carve(&arena, for_plans * config.cells * sizeof(CellPlans))
    scratch.plans_seconds_per_mbit = <float*>carve(
        &arena, for_plans * config.user_capacity * sizeof(float) * PLANS)
    return arena.used
