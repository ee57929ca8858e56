# Users are born on a disc around a home site and walk on it, turning a little at every stride.
from libc.math cimport sqrt

from .config cimport HEADINGS, Config
from .random cimport below, uniform
from .state cimport User, World


cdef inline void place(const Config* config, World* world, int u) noexcept nogil:
    cdef User* user = &world.users[u]
    cdef double distance_m = config.radius_m * sqrt(uniform(&user.stream))
    cdef int bearing = below(&user.stream, HEADINGS)
    world.x_m[u] = config.sites.x_m[user.home] + distance_m * config.heading_x[bearing]
    world.y_m[u] = config.sites.y_m[user.home] + distance_m * config.heading_y[bearing]
    user.heading = below(&user.stream, HEADINGS)


cdef inline void walk(const Config* config, World* world, int u) noexcept nogil:
    """Take one stride, or turn round where it would leave the disc."""
    cdef User* user = &world.users[u]
    user.heading = (user.heading + below(&user.stream, 17) - 8) & (HEADINGS - 1)
    cdef float x_m = world.x_m[u] + config.stride_m * config.heading_x[user.heading]
    cdef float y_m = world.y_m[u] + config.stride_m * config.heading_y[user.heading]
    cdef float east_m = x_m - config.sites.x_m[user.home]
    cdef float north_m = y_m - config.sites.y_m[user.home]
    if east_m * east_m + north_m * north_m > config.radius_m * config.radius_m:
        user.heading ^= HEADINGS // 2
    else:
        world.x_m[u] = x_m
        world.y_m[u] = y_m
