# Gains from TR 38.901 path loss, and spectral efficiency from load-coupled SINR:
#   SINR = power[serving] gain[serving] / (noise + sum over the others of power utilisation gain)
from .adaptation cimport adapt_to_bursts, read_curve
from .checks cimport checked
from .config cimport MAX_CELLS, QUANTILES, Config, Sites
from .fastmath cimport fast_log2, from_db, higher, lower
from .random cimport below
from .state cimport Network, Scratch, User, World


cdef inline float path_loss_db(const Sites* sites, int c, float x_m, float y_m) noexcept nogil:
    """The largest of three lines in log distance: LOS before and past its breakpoint, and NLOS."""
    cdef float east_m = x_m - sites.x_m[c], north_m = y_m - sites.y_m[c]
    cdef float ground_m2 = higher(east_m * east_m + north_m * north_m, 100)  # valid from 10 m
    cdef float log_m2 = fast_log2(ground_m2 + sites.height_gap_m2[c])
    return higher(
        higher(sites.loss_at_1m_db[0][c] + sites.loss_per_log2_db[0] * log_m2,
               sites.loss_at_1m_db[1][c] + sites.loss_per_log2_db[1] * log_m2),
        sites.loss_at_1m_db[2][c] + sites.loss_per_log2_db[2] * log_m2)


cdef inline bint is_pinned(const Config* config, const User* user) noexcept nogil:
    return config.slice[user.slice].users > 0


cdef inline int refresh_gains(const Config* config, World* world, int u, bint born) noexcept nogil:
    """Recompute a user's gains where it now stands, and return the strongest cell.

    That cell serves it, unless it is pinned to its home.
    """
    cdef User* user = &world.users[checked(u, config.user_capacity)]
    cdef float gain[MAX_CELLS]
    cdef float* shadow_db = world.shadow_db + <size_t>u * config.cells
    cdef float x_m = user.x_m, y_m = user.y_m, draw
    cdef int c, strongest = 0
    for c in range((config.cells + 3) & ~3):  # whole vectors; the spare sites are never read
        gain[c] = from_db(config.sites.budget_db[c] - path_loss_db(&config.sites, c, x_m, y_m))
    if config.shadow_sd_db > 0:
        for c in range(config.cells):
            draw = config.normal[below(&user.stream, QUANTILES)]
            if born:
                shadow_db[c] = config.shadow_sd_db * draw
            else:
                shadow_db[c] = config.shadow_keep * shadow_db[c] + config.shadow_step_db * draw
            gain[c] *= from_db(shadow_db[c])
    cdef float best = 0
    for c in range(config.cells):
        world.interference[<size_t>c * config.user_capacity + u] = gain[c]
        strongest = c if gain[c] > best else strongest
        best = higher(gain[c], best)
    c = user.home if is_pinned(config, user) else strongest
    world.signal[u] = gain[c]
    world.interference[<size_t>c * config.user_capacity + u] = 0
    return strongest


cdef inline void adapt_to_mean(
    const Config* config, const World* world, const Network* network, const float* power,
    Scratch* scratch,
) noexcept nogil:
    """Each other cell interferes steadily, by its power x its utilisation."""
    cdef int users = (world.head.user_end + 3) & ~3, u, c
    cdef float* efficiency = scratch.efficiency
    cdef float* unwanted = scratch.seconds_per_mbit  # borrowed until the last loop
    cdef const float* gain
    cdef float activity, value

    for u in range(users):
        unwanted[u] = 1
    for c in range(config.cells):
        activity = power[c] * network.cells[c].measured.utilization
        gain = world.interference + <size_t>c * config.user_capacity
        for u in range(users):
            unwanted[u] += activity * gain[u]
    for u in range(users):
        efficiency[u] = power[checked(world.cell[u], config.cells)] * world.signal[u]

    cdef float scale = config.efficiency_scale, bandwidth_mhz = config.setting.bandwidth_mhz
    cdef float floor = config.min_efficiency, ceiling = config.max_efficiency
    for u in range(users if config.tabulated else 0):
        value = read_curve(config.link_curve, efficiency[u] / unwanted[u])
        efficiency[u] = value
        unwanted[u] = <float>1 / (bandwidth_mhz * value)
    for u in range(0 if config.tabulated else users):
        value = scale * fast_log2(<float>1 + efficiency[u] / unwanted[u])
        value = lower(higher(value, floor), ceiling)
        efficiency[u] = value
        unwanted[u] = <float>1 / (bandwidth_mhz * value)


cdef inline void update_links(
    const Config* config, const World* world, Network* network, const float* power, Scratch* scratch
) noexcept nogil:
    """Every user's spectral efficiency for this tick, from last tick's utilisation."""
    cdef int users = (world.head.user_end + 3) & ~3, u, c
    cdef const float* efficiency = scratch.efficiency
    checked(users, config.user_capacity + 1)
    if config.is_lte:
        adapt_to_bursts(config, world, network, power, scratch)
    else:
        adapt_to_mean(config, world, network, power, scratch)

    # A cell reports the mean over its users. Scattered sums are far quicker in integers.
    cdef long long total[MAX_CELLS]
    cdef int* fixed_point = scratch.fixed_point
    cdef float steps = <float>(1 << 23)
    for u in range(users):
        fixed_point[u] = <int>(efficiency[u] * world.counted[u] * steps)
    for c in range(config.cells):
        total[c] = 1  # so that no rule divides by zero
    for u in range(users):
        total[world.cell[u]] += fixed_point[u]
    for c in range(config.cells):
        network.cells[c].measured.spectral_efficiency = (
            total[c] / (steps * world.attached[c]) if world.attached[c]
            else config.nominal_efficiency)
