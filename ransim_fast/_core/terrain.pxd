# The constants of TR 38.901's fuller geometry. `ransim_fast.engine.terrain` fills them by name.
from .config cimport MAX_CELLS, Config

cdef enum Scene:
    STREETS, OFFICE, FACTORY

cdef enum Path:
    CLEAR, BLOCKED, THROUGH_WALL

# Where the users of each cell live: in a box, and within limits from their site.
cdef struct Homes:
    float west_m[MAX_CELLS]
    float east_m[MAX_CELLS]
    float south_m[MAX_CELLS]
    float north_m[MAX_CELLS]
    float least_m, most_m
    float side_m  # from a site to each side of its hexagon
    float side_x[3]
    float side_y[3]
    float wedge_cos  # users are born within this angle of their sector's azimuth
    bint is_even

cdef struct Antennas:
    float height_m[MAX_CELLS]
    float is_sector[MAX_CELLS]  # 1 or 0
    float azimuth_x[MAX_CELLS]
    float azimuth_y[MAX_CELLS]
    float tilt_sin[MAX_CELLS]
    int mast[MAX_CELLS]  # the first cell at the same place, whose paths it shares
    float elements

# Each line is its loss at 1 m, and its slope on log2 of the squared distance.
cdef struct Losses:
    float clear_db, clear_slope
    float far_db, far_slope, breakpoint_slope, breakpoint_per_m
    float blocked_db[2][MAX_CELLS]
    float blocked_slope[2][MAX_CELLS]
    float blocked_per_height_db
    float least_ground_m2
    float clear_sd_db, wall_sd_db
    float blocked_sd_db[MAX_CELLS]
    float keep[3]  # of the shadowing over a stride, by Path
    float renew[3]

cdef struct Sight:
    int scene
    float least_draw, draw_span  # a link is clear while its draw is below its chance
    float per_m[MAX_CELLS]  # how fast that chance decays
    float upstairs  # 1 where users on high floors see further

cdef struct Buildings:
    float indoor_share, high_loss_share
    float wall_db[2]  # low-loss, then high-loss
    float wall_sd_db[2]

# The network repeats along two shifts, 60 degrees apart. All 0 without wraparound.
cdef struct Wrap:
    float shift_x[3]  # the third is the second less the first
    float shift_y[3]
    float count_x[2]  # how many of each shift a metre east, or north, holds
    float count_y[2]
    float per_shift_m2

cdef struct Terrain:
    Homes homes
    Antennas antennas
    Losses losses
    Sight sight
    Buildings buildings
    Wrap wrap
    float user_height_m


cdef inline const Terrain* terrain_of(const Config* config) noexcept nogil:
    return <const Terrain*>config.terrain
