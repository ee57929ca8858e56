# The 100 ms rules. Each maps one cell's parameters and measurement to a command.
# `ransim_fast.rules` names the parameters, in the order they are read here.
from .config cimport COMPUTE, FRAMES, MAX_SLICES, TALK, Command, Setting
from .fastmath cimport fast_exp, higher, lower
from .state cimport Measurement

# Returns 0, or for a user's rule that failed, one of the faults in `ransim_fast.rules`.
ctypedef int (*Rule)(
    const float* theta, const Setting* setting, const Measurement* measured, float* memory,
    Command* command,
) noexcept nogil


cdef inline float capacity_mbit_per_s(const Setting* setting, const Measurement* measured) noexcept nogil:
    return setting.bandwidth_mhz * measured.spectral_efficiency


cdef inline float offload_fraction(
    float bias, const Setting* setting, const Measurement* measured
) noexcept nogil:
    cdef float gap_s = measured.edge_wait_s - measured.cloud_wait_s - 2 * setting.round_trip_s
    return <float>1 / (<float>1 + fast_exp(-bias - gap_s))


cdef inline float ramp_power_db(float floor_db, float knee, float load) noexcept nogil:
    return floor_db * (<float>1 - lower(load / knee, 1))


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
    cdef float* smoothed = memory
    cdef float* announced = memory + MAX_SLICES
    cdef float per_mbit = <float>1 / capacity_mbit_per_s(setting, measured)
    cdef float wanted[3]  # by kind; for compute, its nominal rate
    cdef float offered = 0, load
    cdef int s, kind
    wanted[0] = wanted[1] = wanted[2] = 0
    for s in range(setting.slices):
        # Announced sessions join the smoothed rate the moment they start.
        kind = setting.kind[s]
        smoothed[s] += higher(announced[s] - measured.announced_mbit_per_s[s], 0)
        smoothed[s] += (<float>0.5 if kind == FRAMES else <float>0.05) * (
            measured.arrival_mbit_per_s[s] - smoothed[s]) + <float>1e-12  # never subnormal
        announced[s] = measured.announced_mbit_per_s[s]
        load = (smoothed[s] + announced[s]) * per_mbit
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
        kind = setting.kind[s]
        command.share[s] *= granted[kind] / higher(wanted[kind], 1e-20)
    command.offload = offload_fraction(theta[4], setting, measured)
    command.power_db = ramp_power_db(theta[5], theta[6], offered)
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
