# Gains from TR 38.901 path loss, and spectral efficiency from load-coupled SINR:
#   SINR = power[serving] gain[serving] / (noise + sum over the others of power utilisation gain)
from .adaptation cimport adapt_to_bursts, read_curve
from .checks cimport checked
from .config cimport BATCH, MAX_CELLS, QUANTILES, Config, Sites, whole_vectors
from .cpu cimport tuned_void
from .fastmath cimport fast_log2, from_db, higher, lower
from .random cimport below
from .state cimport Network, Scratch, User, World

cdef enum:
    FEW_CELLS = 4  # for which a vector pass over the users for each beats one scattered pass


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


cdef inline size_t link_of(const Config* config, int c, int u) noexcept nogil:
    """Its place in the arrays that are [cell][user]."""
    return <size_t>checked(c, config.cells) * config.user_capacity + checked(u, config.user_capacity)


cdef inline void draw_shadows(
    const Config* config, World* world, int u, float keep, float step_db
) noexcept nogil:
    cdef float* shadow_db
    cdef int c
    for c in range(config.cells if config.shadow_sd_db > 0 else 0):
        shadow_db = &world.shadow_db[link_of(config, c, u)]
        shadow_db[0] = keep * shadow_db[0] + step_db * config.normal[below(&world.users[u].stream, QUANTILES)]


cdef inline int find_gains(const Config* config, World* world, int u) noexcept nogil:
    """A new user's gain from every cell. Returns the strongest cell."""
    cdef float gain[MAX_CELLS]
    cdef float x_m = world.x_m[u], y_m = world.y_m[u], best = 0
    cdef int c, strongest = 0
    for c in range(whole_vectors(config.cells)):  # the spare sites are never read
        gain[c] = from_db(config.sites.budget_db[c] - path_loss_db(&config.sites, c, x_m, y_m))
    draw_shadows(config, world, u, 0, config.shadow_sd_db)
    for c in range(config.cells):
        if config.shadow_sd_db > 0:
            gain[c] *= from_db(world.shadow_db[link_of(config, c, u)])
        world.interference[link_of(config, c, u)] = gain[c]
        strongest = c if gain[c] > best else strongest
        best = higher(gain[c], best)
    return strongest


cdef inline void refresh_gains(
    const Config* config, World* world, int first, int count, int* strongest
) noexcept nogil:
    """The same for a batch of users who have moved, with the vectors running across users."""
    cdef const float* x_m = world.x_m + first
    cdef const float* y_m = world.y_m + first
    cdef float gain_db[BATCH]
    cdef float best[BATCH]
    cdef float* gain
    cdef int c, u
    for u in range(BATCH):
        best[u], strongest[u] = -1e30, 0
    for c in range(config.cells):
        gain = world.interference + link_of(config, c, first)
        for u in range(count):
            gain_db[u] = config.sites.budget_db[c] - path_loss_db(&config.sites, c, x_m[u], y_m[u])
        for u in range(count if config.shadow_sd_db > 0 else 0):
            gain_db[u] += world.shadow_db[link_of(config, c, first + u)]
        for u in range(count):
            gain[u] = from_db(gain_db[u])
        for u in range(count):
            strongest[u] = max(strongest[u], c * (gain_db[u] > best[u]))
            best[u] = higher(gain_db[u], best[u])


cdef inline void single_out_signal(const Config* config, World* world, int u) noexcept nogil:
    """The gain from a user's own cell is no interference."""
    world.signal[u] = world.interference[link_of(config, world.cell[u], u)]
    world.interference[link_of(config, world.cell[u], u)] = 0


cdef inline float shannon_efficiency(const Config* config, float sinr) noexcept nogil:
    cdef float efficiency = config.efficiency_scale * fast_log2(<float>1 + sinr)
    return lower(higher(efficiency, config.min_efficiency), config.max_efficiency)


cdef inline void adapt_to_mean(
    const Config* config, const World* world, const Network* network, Scratch* scratch
) noexcept nogil:
    """Each other cell interferes steadily, by its power x its utilisation."""
    cdef int users = whole_vectors(world.head.user_end), first = 0, u, c
    cdef float* efficiency = scratch.efficiency
    cdef float* unwanted = scratch.seconds_per_mbit  # borrowed until the last loop
    cdef const float* gain
    cdef const int* cell = world.cell
    cdef float power[MAX_CELLS]
    cdef float activity, bandwidth_mhz = config.setting.bandwidth_mhz

    for u in range(users):
        unwanted[u] = 1
    for c in range(config.cells):
        power[c] = network.cells[c].power
        activity = power[c] * network.cells[c].measured.utilization
        gain = world.interference + link_of(config, c, 0)
        for u in range(users):
            unwanted[u] += activity * gain[u]
    for u in range(users):
        efficiency[u] = power[checked(cell[u], config.cells)] * world.signal[u] / unwanted[u]
    while config.tabulated and first < users:
        read_curve(config.link_curve, efficiency + first, min(users - first, BATCH))
        first += BATCH
    for u in range(0 if config.tabulated else users):
        efficiency[u] = shannon_efficiency(config, efficiency[u])
    for u in range(users):
        scratch.seconds_per_mbit[u] = <float>1 / (bandwidth_mhz * efficiency[u])


cdef inline int fixed_point(float efficiency) noexcept nogil:
    """A cell reports the mean over its users. Scattered sums are far quicker in integers."""
    return <int>(efficiency * <float>(1 << 23))


cdef inline float mean_efficiency(
    const Config* config, const World* world, int c, long long total
) noexcept nogil:
    """Never 0, as rules divide by it."""
    if not world.attached[c]:
        return config.nominal_efficiency
    return (total + 1) / (<float>(1 << 23) * world.attached[c])


cdef inline tuned_void update_links(
    const Config* config, const World* world, Network* network, Scratch* scratch
) noexcept nogil:
    """Every user's spectral efficiency for this tick, from last tick's utilisation."""
    cdef int users = whole_vectors(world.head.user_end), u, c
    cdef const float* efficiency = scratch.efficiency
    checked(users, config.user_capacity + 1)
    if config.is_lte:
        adapt_to_bursts(config, world, network, scratch)
    else:
        adapt_to_mean(config, world, network, scratch)

    cdef long long total[MAX_CELLS]
    for u in range(users):
        scratch.fixed_point[u] = fixed_point(efficiency[u] * world.counted[u])
    for c in range(config.cells):
        total[c] = 0
    if config.cells <= FEW_CELLS:
        for c in range(config.cells):
            for u in range(users):
                total[c] += scratch.fixed_point[u] & -<int>(world.cell[u] == c)
    else:
        for u in range(users):
            total[world.cell[u]] += scratch.fixed_point[u]
    for c in range(config.cells):
        network.cells[c].measured.spectral_efficiency = mean_efficiency(config, world, c, total[c])
