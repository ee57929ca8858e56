# One user's gain from every cell, by TR 38.901: line of sight (table 7.4.2-1), path loss (7.4.1-1)
# and a sector's antenna (7.3-1). The vectors run across the cells.
from libc.math cimport fabsf, sqrtf

from .config cimport MAX_CELLS, Config, whole_vectors
from .fastmath cimport (
    either, fast_angle_deg, fast_exp, fast_log2, fast_sin_pi, higher, lower, nearest,
)
from .state cimport Whereabouts
from .terrain cimport (
    BLOCKED, CLEAR, FACTORY, OFFICE, THROUGH_WALL, Antennas, Losses, Sight, Terrain, Wrap, terrain_of,
)

# A user at one place, with what lies between it and each cell.
cdef struct View:
    float x_m, y_m
    float east_m[MAX_CELLS]  # from the site, or from its nearest copy
    float north_m[MAX_CELLS]
    float ground_m[MAX_CELLS]
    float sight[MAX_CELLS]  # the draw that settles its line of sight
    float shadow[MAX_CELLS]  # in standard deviations
    float fresh[MAX_CELLS]  # normal draws, which renew the shadows
    float gain_db[MAX_CELLS]


cdef inline void find_offsets(const Config* config, View* view, int cells) noexcept nogil:
    cdef Wrap wrap = terrain_of(config).wrap
    cdef float east_m, north_m, first, second
    cdef int c, k
    for c in range(cells):
        east_m, north_m = view.x_m - config.sites.x_m[c], view.y_m - config.sites.y_m[c]
        first = nearest(east_m * wrap.count_x[0] + north_m * wrap.count_y[0])
        second = nearest(east_m * wrap.count_x[1] + north_m * wrap.count_y[1])
        view.east_m[c] = east_m - first * wrap.shift_x[0] - second * wrap.shift_x[1]
        view.north_m[c] = north_m - first * wrap.shift_y[0] - second * wrap.shift_y[1]
    for k in range(3):  # from that rhombus into the hexagon of the nearest copy
        for c in range(cells):
            first = view.east_m[c] * wrap.shift_x[k] + view.north_m[c] * wrap.shift_y[k]
            first = nearest(first * wrap.per_shift_m2)
            view.east_m[c] -= first * wrap.shift_x[k]
            view.north_m[c] -= first * wrap.shift_y[k]
    for c in range(cells):
        view.ground_m[c] = sqrtf(view.east_m[c] * view.east_m[c] + view.north_m[c] * view.north_m[c])


cdef inline void find_clear_chances(
    const Sight* sight, Whereabouts user, const float* ground_m, int cells, float* chance
) noexcept nogil:
    cdef float above = higher(user.height_m - <float>13, 0) * <float>0.1, d, near
    cdef float upstairs = sight.upstairs * above * sqrtf(above) * <float>1.25e-6
    cdef int c
    if sight.scene == FACTORY:
        for c in range(cells):
            chance[c] = fast_exp(-ground_m[c] * sight.per_m[c])
    elif sight.scene == OFFICE:
        for c in range(cells):
            d = ground_m[c]
            chance[c] = either(d <= <float>49, fast_exp((<float>5 - d) * <float>(1 / 70.8)),
                               <float>0.54 * fast_exp((<float>49 - d) * <float>(1 / 211.7)))
    else:
        for c in range(cells):
            d = higher(ground_m[c] - user.depth_m, 18)
            near = <float>18 / d
            chance[c] = near + (<float>1 - near) * fast_exp(-d * sight.per_m[c])
            chance[c] *= <float>1 + upstairs * d * d * d * fast_exp(d * <float>(-1.0 / 150))


cdef inline float sector_gain_db(
    const Antennas* antennas, int c, float east_m, float north_m, float ground_m, float below_m
) noexcept nogil:
    """An element with beams of 65 degrees, times a column of them half a wavelength apart."""
    cdef float ahead_m = east_m * antennas.azimuth_x[c] + north_m * antennas.azimuth_y[c]
    cdef float aside_m = north_m * antennas.azimuth_x[c] - east_m * antennas.azimuth_y[c]
    cdef float across = fast_angle_deg(ahead_m, aside_m), down = fast_angle_deg(ground_m, below_m)
    cdef float element_db = <float>8 - lower(<float>(12.0 / 65 / 65) * (across * across + down * down), 30)
    cdef float down_sin = below_m / sqrtf(higher(ground_m * ground_m + below_m * below_m, 1e-6))
    cdef float phase = lower(higher(<float>0.5 * fabsf(down_sin - antennas.tilt_sin[c]), 1e-5), 0.999)
    cdef float column = fast_sin_pi(antennas.elements * phase) / fast_sin_pi(phase)
    return element_db + <float>3.0103 * fast_log2(higher(column * column / antennas.elements, 1e-6))


cdef inline int look_around(const Config* config, Whereabouts user, bint is_new, View* view) noexcept nogil:
    """Renew the shadows and fill in the gains. Returns the strongest cell."""
    cdef const Terrain* terrain = terrain_of(config)
    cdef const Losses* losses = &terrain.losses
    cdef int cells = whole_vectors(config.cells), strongest = 0, c
    cdef float chance[MAX_CELLS]
    cdef float antenna_db[MAX_CELLS]
    find_offsets(config, view, cells)
    find_clear_chances(&terrain.sight, user, view.ground_m, cells, chance)
    for c in range(cells):
        antenna_db[c] = terrain.antennas.is_sector[c] * sector_gain_db(
            &terrain.antennas, c, view.east_m[c], view.north_m[c], view.ground_m[c],
            terrain.antennas.height_m[c] - user.height_m)

    cdef int clear = THROUGH_WALL if user.is_indoor else CLEAR
    cdef int blocked = THROUGH_WALL if user.is_indoor else BLOCKED
    cdef float clear_keep = 0 if is_new else losses.keep[clear]
    cdef float clear_renew = 1 if is_new else losses.renew[clear]
    cdef float blocked_keep = 0 if is_new else losses.keep[blocked]
    cdef float blocked_renew = 1 if is_new else losses.renew[blocked]
    cdef float height_db = losses.blocked_per_height_db * (user.height_m - <float>1.5)
    cdef float gap_m2, log_m2, break_m, loss_db, blocked_db, sd_db
    cdef bint is_clear
    for c in range(cells):
        gap_m2 = terrain.antennas.height_m[c] - user.height_m
        gap_m2 *= gap_m2
        log_m2 = higher(view.ground_m[c] * view.ground_m[c], losses.least_ground_m2) + gap_m2
        log_m2 = fast_log2(higher(log_m2, 1))
        break_m = losses.breakpoint_per_m * (terrain.antennas.height_m[c] - <float>1) * (user.height_m - <float>1)
        loss_db = losses.breakpoint_slope * fast_log2(higher(break_m * break_m + gap_m2, 1e-6))
        loss_db = higher(losses.clear_db + losses.clear_slope * log_m2,
                         losses.far_db + losses.far_slope * log_m2 - loss_db)
        blocked_db = higher(losses.blocked_db[0][c] + losses.blocked_slope[0][c] * log_m2,
                            losses.blocked_db[1][c] + losses.blocked_slope[1][c] * log_m2)
        is_clear = view.sight[c] < chance[c]
        loss_db = either(is_clear, loss_db, higher(loss_db, blocked_db - height_db))
        view.shadow[c] = (either(is_clear, clear_keep, blocked_keep) * view.shadow[c]
                          + either(is_clear, clear_renew, blocked_renew) * view.fresh[c])
        sd_db = either(is_clear, losses.clear_sd_db, losses.blocked_sd_db[c])
        sd_db = either(user.is_indoor, losses.wall_sd_db, sd_db)
        view.gain_db[c] = (config.sites.budget_db[c] + antenna_db[c] - loss_db - user.wall_db
                           + sd_db * view.shadow[c])
    for c in range(config.cells):
        strongest = c if view.gain_db[c] > view.gain_db[strongest] else strongest
    return strongest
