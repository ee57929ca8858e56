# What never changes during a run. `ransim_fast.engine.config` fills these structs by name.
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    MAX_SLICES = 8
    MAX_CELLS = 256
    TICKS_PER_S = 10
    QUANTILES = 1024  # sizes, jitter and shadowing are drawn from tables of this length
    TIME_STEPS = 1 << 24  # in a tick, so arrivals fall on a 6 ns grid
    HEADINGS = 256
    LOSS_LINES = 3
    LINK_POINTS = 512  # of a tabulated link curve, a quarter of a dB apart
    LINK_POINTS_PER_DB = 4
    LINK_LOWEST_DB = -40
    HARQ_SLOTS = 64  # the longest round trip
    BATCH = 64  # users or jobs worked on at once, in arrays of their own, so that loops vectorise
    SETS = 8  # of backlogged slices, for which the carrier is split at once
    PLANS = 16  # served at once by `plans`

cdef enum Kind:
    FRAMES, TALK, COMPUTE, POISSON, FULL_BUFFER

# A trace, as addresses of arrays that the engine keeps alive. A missing column is 0.
cdef struct Replay:
    size_t steps, mbit, cell
    int64_t rows, period_steps
    int copies  # in each cell, if there is a period

cdef struct Slice:
    int kind
    bint replayed
    Replay replay
    bint varied  # has jitter or a spread of sizes
    int window  # ticks for which arrivals are kept
    int job_capacity  # arrivals in one tick, over all cells
    int sender_capacity
    int lane_capacity  # flows in one cell
    int users  # pinned in each cell, or 0
    int buffer_column  # of a full buffer's own fields, within a cell
    float dedicated_share, min_share, max_share
    float trailing_slots  # for which a user's earlier jobs can still hold one up
    double deadline_s, drop_s, rate_hz, mean_mbit, session_mbit_per_s
    double peak_sessions  # in a cell of load 1 at the top of its drift
    double session_ticks, spurt_ticks, silence_ticks
    uint64_t cycles_per_tick  # 32.32 fixed point, so no frame is lost or doubled between ticks
    uint64_t period_steps  # 48.16 fixed point, rounded down so that no job passes the tick's end
    float sizes_mbit[QUANTILES]
    int jitter_steps[QUANTILES]

cdef struct Sites:
    float x_m[MAX_CELLS]
    float y_m[MAX_CELLS]
    float height_gap_m2[MAX_CELLS]
    float budget_db[MAX_CELLS]  # full transmit power over noise
    float load[MAX_CELLS]
    float loss_at_1m_db[LOSS_LINES][MAX_CELLS]
    float loss_per_log2_db[LOSS_LINES]  # per doubling of the squared distance

cdef struct Air:
    float slot_s, slots_per_s  # both 0 if time is not slotted
    float processing_s, harq_slots
    float rounds_per_log2  # 1 / log2(block error rate)
    float any_lost[HARQ_SLOTS + 1]  # the chance of losing a block, among so many
    float group_s, groups_per_s  # the least airtime that can be granted; both 0 if any can
    float header_mbit

# How a link adapts to neighbours that send in bursts. `ransim_fast.radio.links` explains each.
cdef struct Adaptation:
    float measuring, reported, hit, per_block, fragility, combining, crowding

# All that a rule may know about the scenario.
cdef struct Setting:
    int slices
    int kind[MAX_SLICES]
    float nominal_mbit_per_s[MAX_SLICES]
    float bandwidth_mhz, round_trip_s

cdef struct Command:
    float share[MAX_SLICES]
    float offload, power_db

# Where each observation field sits: within a slice, a cell, a command or the whole row.
cdef struct Columns:
    int arrivals, arrived_mbit, on_time, late, dropped, queue_mbit, hol_delay_s, sessions
    int spectral_efficiency, utilization, energy, edge_jobs, edge_wait_s, cloud_done
    int announced_sessions, effective, pending, cloud_jobs, cloud_wait_s
    int served_mbit, shortfall_mbit
    int per_slice, per_cell, width

cdef struct Config:
    int cells, slices, user_capacity, gpu_capacity, staged_capacity, flow_capacity
    int warmup_ticks, delay_ticks, notice_ticks
    Slice slice[MAX_SLICES]
    Sites sites
    Setting setting
    Command warmup_command
    Columns columns
    # users
    int refresh_ticks
    float stride_m, radius_m
    double drift_amplitude, drift_rad_per_tick
    float heading_x[HEADINGS]
    float heading_y[HEADINGS]
    # radio
    float efficiency_scale, min_efficiency, max_efficiency, nominal_efficiency
    float shadow_keep, shadow_sd_db, shadow_step_db
    float normal[QUANTILES]
    float least_served_efficiency  # below it a user is out of range, and takes no airtime
    bint tabulated
    float link_curve[LINK_POINTS]
    Air air
    bint is_lte  # with its collisions and its proportional-fair scheduler
    Adaptation adaptation
    # scheduling
    bint lend_idle_share, fair, has_quotas
    bint by_event  # served by `sharing`, not `queues`
    bint is_plain  # FIFOs in hard partitions on a Shannon link, which `plans` can serve
    # GPUs
    bint has_compute, tenants_vary
    double edge_job_s, cloud_job_s, round_trip_s, tenants, tenant_stay_ticks
    # bursts: the scripted ones, then a ring of scheduled groups
    int scripted_bursts, group_capacity, group_slice, group_min_sessions, group_max_sessions
    int group_min_ticks, group_max_ticks
    double group_spacing_s
    size_t terrain  # the address of a Terrain, which the engine keeps; 0 for plain discs


cdef inline int whole_vectors(int count) noexcept nogil:
    """Arrays have room for this many, so that no vector loop ends one by one."""
    return (count + 7) & ~7


cdef inline double tick_s() noexcept nogil:
    return 1.0 / TICKS_PER_S
