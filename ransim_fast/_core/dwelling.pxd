# Users on a terrain: where they are born, the building that they are in, and their strides.
from libc.math cimport fabsf, sqrtf
from libc.stdint cimport uint64_t

from .checks cimport checked
from .config cimport HEADINGS, QUANTILES, Config, whole_vectors
from .cpu cimport tuned_void
from .fastmath cimport from_db, lower
from .propagation cimport View, look_around
from .radio cimport is_pinned, link_of
from .random cimport below, uniform
from .state cimport User, Whereabouts, World
from .terrain cimport Antennas, Buildings, Homes, Terrain, terrain_of

cdef enum:
    SPOT_TRIES = 1000
    TRIES_PER_CELL = 64  # among those that a user who must be at home may land in


cdef inline bint is_within(const Config* config, int home, float x_m, float y_m) noexcept nogil:
    cdef const Homes* homes = &terrain_of(config).homes
    cdef float east_m = x_m - config.sites.x_m[home], north_m = y_m - config.sites.y_m[home]
    cdef int k
    for k in range(3):
        if fabsf(east_m * homes.side_x[k] + north_m * homes.side_y[k]) > homes.side_m:
            return False
    return (homes.west_m[home] <= x_m <= homes.east_m[home]
            and homes.south_m[home] <= y_m <= homes.north_m[home]
            and homes.least_m <= sqrtf(east_m * east_m + north_m * north_m) <= homes.most_m)


cdef inline bint is_ahead(const Config* config, int home, float x_m, float y_m) noexcept nogil:
    cdef const Terrain* terrain = terrain_of(config)
    cdef const Antennas* antennas = &terrain.antennas
    cdef float east_m = x_m - config.sites.x_m[home], north_m = y_m - config.sites.y_m[home]
    return not antennas.is_sector[home] or (
        east_m * antennas.azimuth_x[home] + north_m * antennas.azimuth_y[home]
        >= terrain.homes.wedge_cos * sqrtf(east_m * east_m + north_m * north_m))


cdef inline void find_spot(const Config* config, int home, uint64_t* stream, View* view) noexcept nogil:
    """A sector that faces a wall may have no room ahead, so the later tries take any side."""
    cdef const Homes* homes = &terrain_of(config).homes
    cdef int attempt
    for attempt in range(SPOT_TRIES):
        view.x_m = homes.west_m[home] + uniform(stream) * (homes.east_m[home] - homes.west_m[home])
        view.y_m = homes.south_m[home] + uniform(stream) * (homes.north_m[home] - homes.south_m[home])
        if is_within(config, home, view.x_m, view.y_m) and (
            2 * attempt > SPOT_TRIES or is_ahead(config, home, view.x_m, view.y_m)
        ):
            return


cdef inline Whereabouts draw_whereabouts(const Config* config, int home, uint64_t* stream) noexcept nogil:
    """Indoors, a user is on any floor of a building of 4 to 8, behind a wall (clause 7.4.3.1)."""
    cdef const Terrain* terrain = terrain_of(config)
    cdef const Buildings* buildings = &terrain.buildings
    if uniform(stream) >= buildings.indoor_share:
        return Whereabouts(home, False, terrain.user_height_m, 0, 0)
    cdef int floors = 4 + below(stream, 5)
    cdef float height_m = terrain.user_height_m + 3 * below(stream, floors)
    cdef float depth_m = 25 * uniform(stream)
    depth_m = lower(depth_m, 25 * uniform(stream))
    cdef int wall = uniform(stream) < buildings.high_loss_share
    cdef float wall_db = buildings.wall_sd_db[wall] * config.normal[below(stream, QUANTILES)]
    return Whereabouts(home, True, height_m, depth_m, buildings.wall_db[wall] + wall_db + depth_m / 2)


cdef inline void draw_fresh_shadows(const Config* config, uint64_t* stream, View* view) noexcept nogil:
    cdef const int* mast = &terrain_of(config).antennas.mast[0]
    cdef int c
    for c in range(whole_vectors(config.cells)):
        view.fresh[c] = (config.normal[below(stream, QUANTILES)] if mast[c] == c
                         else view.fresh[checked(mast[c], c)])


cdef inline void draw_paths(const Config* config, uint64_t* stream, View* view) noexcept nogil:
    cdef const Terrain* terrain = terrain_of(config)
    cdef const int* mast = &terrain.antennas.mast[0]
    cdef int c
    for c in range(whole_vectors(config.cells)):
        view.sight[c] = (terrain.sight.least_draw + terrain.sight.draw_span * uniform(stream)
                         if mast[c] == c else view.sight[checked(mast[c], c)])
        view.shadow[c] = 0
    draw_fresh_shadows(config, stream, view)


cdef inline size_t paths_of(const Config* config, int u) noexcept nogil:
    """Its first place in the arrays that are [user][cell]."""
    return <size_t>checked(u, config.user_capacity) * whole_vectors(config.cells)


cdef inline void take_view(const Config* config, World* world, int u, const View* view) noexcept nogil:
    cdef size_t first = paths_of(config, u)
    cdef int c
    world.x_m[u], world.y_m[u] = view.x_m, view.y_m
    for c in range(whole_vectors(config.cells)):
        world.sight[first + c], world.shadow[first + c] = view.sight[c], view.shadow[c]
    for c in range(config.cells):
        world.interference[link_of(config, c, u)] = from_db(view.gain_db[c])


cdef inline tuned_void settle(const Config* config, World* world, int u, bint at_home) noexcept nogil:
    """Place a new user, and attach it to the strongest cell.

    Where users are spread evenly, one that must be `at_home` is sought all over the network, as a
    cell also serves some who are nearer to other sites.
    """
    cdef User* user = &world.users[u]
    cdef bint is_anywhere = at_home and terrain_of(config).homes.is_even
    cdef int tries = TRIES_PER_CELL * (config.cells if is_anywhere else 4) if at_home else 1, home
    cdef View view
    while tries:
        tries -= 1
        home = below(&user.stream, config.cells) if is_anywhere and tries else user.home
        find_spot(config, home, &user.stream, &view)
        world.whereabouts[u] = draw_whereabouts(config, home, &user.stream)
        draw_paths(config, &user.stream, &view)
        world.cell[u] = look_around(config, world.whereabouts[u], True, &view)
        if world.cell[u] == user.home:
            break
    user.heading = below(&user.stream, HEADINGS)
    take_view(config, world, u, &view)


cdef inline int stride(const Config* config, World* world, int u) noexcept nogil:
    """Returns the strongest cell after it, or -1 if the user turned round in its place.

    A link keeps its draw for the line of sight, so it clears as the user nears the site, and never
    flickers. A pinned user takes no stride that would end in another cell.
    """
    cdef User* user = &world.users[u]
    cdef size_t first = paths_of(config, u)
    cdef int strongest, c
    cdef View view
    user.heading = (user.heading + below(&user.stream, 17) - 8) & (HEADINGS - 1)
    view.x_m = world.x_m[u] + config.stride_m * config.heading_x[user.heading]
    view.y_m = world.y_m[u] + config.stride_m * config.heading_y[user.heading]
    if is_within(config, checked(world.whereabouts[u].home, config.cells), view.x_m, view.y_m):
        for c in range(whole_vectors(config.cells)):
            view.sight[c], view.shadow[c] = world.sight[first + c], world.shadow[first + c]
        draw_fresh_shadows(config, &user.stream, &view)
        strongest = look_around(config, world.whereabouts[u], False, &view)
        if strongest == world.cell[u] or not is_pinned(config, user):
            take_view(config, world, u, &view)
            return strongest
    user.heading ^= HEADINGS // 2
    return -1
