# Users are born on a disc around a home site and walk on it, turning a little at every stride.
from libc.math cimport sqrt

from .config cimport HEADINGS, Config
from .random cimport below, uniform
from .state cimport User


cdef inline void place(const Config* config, User* user) noexcept nogil:
    cdef double distance_m = config.radius_m * sqrt(uniform(&user.stream))
    cdef int bearing = below(&user.stream, HEADINGS)
    user.x_m = config.sites.x_m[user.home] + distance_m * config.heading_x[bearing]
    user.y_m = config.sites.y_m[user.home] + distance_m * config.heading_y[bearing]
    user.heading = below(&user.stream, HEADINGS)


cdef inline void walk(const Config* config, User* user) noexcept nogil:
    """Take one stride, or turn round where it would leave the disc."""
    user.heading = (user.heading + below(&user.stream, 17) - 8) & (HEADINGS - 1)
    cdef float x_m = user.x_m + config.stride_m * config.heading_x[user.heading]
    cdef float y_m = user.y_m + config.stride_m * config.heading_y[user.heading]
    cdef float east_m = x_m - config.sites.x_m[user.home]
    cdef float north_m = y_m - config.sites.y_m[user.home]
    if east_m * east_m + north_m * north_m > config.radius_m * config.radius_m:
        user.heading ^= HEADINGS // 2
    else:
        user.x_m = x_m
        user.y_m = y_m
