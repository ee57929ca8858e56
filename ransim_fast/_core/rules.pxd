# The 100 ms rules. Each maps one cell's parameters and measurement to a command.
# `ransim_fast.rules` names the parameters, in the order they are read here.
from .config cimport COMPUTE, FRAMES, FULL_BUFFER, MAX_SLICES, POISSON, TALK, Command, Setting
from .fastmath cimport fast_exp, higher, lower
from .state cimport Measurement

# Returns 0, or for a user's rule that failed, one of the faults in `ransim_fast.rules`.
ctypedef int (*Rule)(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil

cdef enum:
    STEEPEST_RAMP_DB = 50  # for a load that fills the cell

cdef struct SliceNeed:
    float margin, reserve, backlog, elasticity


cdef inline float capacity_mbit_per_s(const Setting* setting, const Measurement* measured) noexcept nogil:
    return setting.bandwidth_mhz * measured.spectral_efficiency


cdef inline float offload_fraction(
    float bias, const Setting* setting, const Measurement* measured
) noexcept nogil:
    cdef float gap_s = measured.edge_wait_s - measured.cloud_wait_s - 2 * setting.round_trip_s
    return <float>1 / (<float>1 + fast_exp(-bias - gap_s))


cdef inline float ramp_power_db(float floor_db, float knee, float load) noexcept nogil:
    return floor_db * (<float>1 - lower(load / knee, 1))


cdef inline float expected_mbit_per_s(
    const Setting* setting, const Measurement* measured, float* memory, int s
) noexcept nogil:
    """A slice's smoothed rate, plus what is announced. That joins the rate the moment it starts."""
    cdef float* smoothed = memory
    cdef float* announced = memory + MAX_SLICES
    cdef bint is_steady = setting.kind[s] == FRAMES or setting.kind[s] == FULL_BUFFER
    smoothed[s] += higher(announced[s] - measured.announced_mbit_per_s[s], 0)
    smoothed[s] += (<float>0.5 if is_steady else <float>0.05) * (
        measured.arrival_mbit_per_s[s] - smoothed[s]) + <float>1e-12  # never subnormal
    announced[s] = measured.announced_mbit_per_s[s]
    return smoothed[s] + announced[s]


cdef inline int role_of(int kind) noexcept nogil:
    """The kind that `lookahead` treats a slice as."""
    return FRAMES if kind == POISSON else COMPUTE if kind == FULL_BUFFER else kind


cdef inline int queue_rule(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil:
    """Guarantee headroom x arrivals, then split the rest by exp(weight) x queue."""
    cdef const float* rest = theta + setting.slices  # headroom, bias, floor, knee
    cdef float per_mbit = rest[0] / capacity_mbit_per_s(setting, measured)
    cdef float claim[MAX_SLICES]
    cdef float guaranteed = 0, claimed = 0
    cdef int s
    for s in range(setting.slices):
        guaranteed += per_mbit * measured.arrival_mbit_per_s[s]
        # One kbit is added so that the weights still decide when every queue is empty.
        claim[s] = fast_exp(theta[s]) * (measured.queue_mbit[s] + <float>1e-3)
        claimed += claim[s]
    per_mbit /= higher(guaranteed, 1)
    cdef float per_claim = higher(<float>1 - guaranteed, 0) / claimed
    for s in range(setting.slices):
        command.share[s] = per_mbit * measured.arrival_mbit_per_s[s] + per_claim * claim[s]
    command.offload = offload_fraction(rest[1], setting, measured)
    command.power_db = ramp_power_db(rest[2], rest[3], measured.utilization)
    return 0


cdef inline int lookahead_rule(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil:
    """Size the frame slices for the traffic to come, and leave the rest to compute."""
    cdef float margin = theta[0], reserve = theta[1], talk_share = theta[2], floor = theta[3]
    cdef float per_mbit = <float>1 / capacity_mbit_per_s(setting, measured)
    cdef float wanted[3]  # by kind; for compute, its nominal rate
    cdef float offered = 0, load
    cdef int s, kind
    wanted[0] = wanted[1] = wanted[2] = 0
    for s in range(setting.slices):
        kind = role_of(setting.kind[s])
        load = expected_mbit_per_s(setting, measured, memory, s) * per_mbit
        offered += load
        if kind == FRAMES:
            command.share[s] = margin * load + reserve
        else:
            command.share[s] = talk_share if kind == TALK else setting.nominal_mbit_per_s[s]
        wanted[kind] += command.share[s]

    # Talk is served first, then compute's floor, then frames. Compute takes what is left.
    cdef float granted[3]
    cdef float room = <float>1 - lower(wanted[<int>TALK], 1)
    granted[<int>TALK] = <float>1 - room
    if wanted[<int>COMPUTE] > 0:
        granted[<int>FRAMES] = lower(wanted[<int>FRAMES], higher(room - floor, 0))
    else:
        granted[<int>FRAMES] = room
    granted[<int>COMPUTE] = room - granted[<int>FRAMES]
    for s in range(setting.slices):
        kind = role_of(setting.kind[s])
        command.share[s] *= granted[kind] / higher(wanted[kind], 1e-20)
    command.offload = offload_fraction(theta[4], setting, measured)
    command.power_db = ramp_power_db(theta[5], theta[6], offered)
    return 0


cdef inline int needs_rule(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil:
    """Give each slice what it needs, then settle the surplus or deficit with the elastic ones."""
    cdef const SliceNeed* need = <const SliceNeed*>theta
    cdef const float* rest = <const float*>(need + setting.slices)  # bias, floor, ramp
    cdef float per_mbit = <float>1 / capacity_mbit_per_s(setting, measured)
    cdef float* share = command.share
    cdef float elastic[MAX_SLICES]
    cdef float offered = 0, load, total, elastic_total, squared
    cdef int s, turn
    for s in range(setting.slices):
        load = expected_mbit_per_s(setting, measured, memory, s) * per_mbit
        offered += load
        share[s] = (need[s].margin * load + need[s].reserve * need[s].reserve + <float>1e-4
                    + need[s].backlog * lower(<float>2 * measured.queue_mbit[s] * per_mbit, 1))
        squared = need[s].elasticity * need[s].elasticity
        elastic[s] = squared * squared * (load + <float>0.02)

    # A slice that has given up everything leaves the rest of the deficit to the next turn.
    for turn in range(3):
        total, elastic_total = 0, 1e-12
        for s in range(setting.slices):
            elastic[s] *= share[s] > 0
            total += share[s]
            elastic_total += elastic[s]
        for s in range(setting.slices):
            share[s] = higher(share[s] + (<float>1 - total) / elastic_total * elastic[s], 0)
    total = 0
    for s in range(setting.slices):
        total += share[s]
    for s in range(setting.slices):
        share[s] /= higher(total, 1)
    command.offload = offload_fraction(rest[0], setting, measured)
    command.power_db = lower(rest[1] + STEEPEST_RAMP_DB * rest[2] * rest[2] * offered, 0)
    return 0


cdef inline int direct_rule(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil:
    """The command itself. Shares that ask for more than the carrier are scaled to fill it."""
    cdef float total = 0
    cdef int s
    for s in range(setting.slices):
        total += theta[s]
    for s in range(setting.slices):
        command.share[s] = theta[s] / higher(total, 1)
    command.offload = theta[setting.slices]
    command.power_db = theta[setting.slices + 1]
    return 0
