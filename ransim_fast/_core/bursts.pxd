# Sessions that start together: the scenario's scripted bursts, and scheduled groups.
# Time is cut into equal spans, and one group starts on a whole second in each.
from libc.math cimport floor
from libc.stdint cimport uint64_t

from .checks cimport checked
from .config cimport TICKS_PER_S, Config
from .random cimport below, substream, uniform
from .sessions cimport start_session
from .state cimport NEVER, Burst, World


cdef inline Burst* last_group(const Config* config, World* world) noexcept nogil:
    return &world.bursts[config.scripted_bursts + world.head.last_group % config.group_capacity]


cdef inline void draw_group_end(const Config* config, Burst* group, int tick) noexcept nogil:
    """A uniform duration, given that the group lasts at least until `tick`."""
    cdef int earliest = max(group.start_tick + config.group_min_ticks, tick)
    cdef int latest = group.start_tick + config.group_max_ticks
    group.end_tick = earliest + below(&group.stream, latest - earliest + 1)


cdef inline void draw_group(const Config* config, World* world, double earliest_s) noexcept nogil:
    cdef Burst* group = last_group(config, world)
    cdef double begin_s = max(world.head.last_group * config.group_spacing_s, earliest_s)
    cdef double end_s = max((world.head.last_group + 1) * config.group_spacing_s, begin_s)
    group.stream = substream(world.head.group_key, world.head.last_group)
    cdef double start_s = floor(begin_s + uniform(&group.stream) * (end_s - begin_s))
    group.start_tick = config.warmup_ticks + TICKS_PER_S * <int>start_s
    group.cell = below(&group.stream, config.cells)
    group.slice = config.group_slice
    group.sessions = config.group_min_sessions + below(
        &group.stream, config.group_max_sessions - config.group_min_sessions + 1)
    group.announced = True
    draw_group_end(config, group, 0)


cdef inline bint is_known(const Config* config, const Burst* burst, int tick) noexcept nogil:
    """Whether an operator has heard of the burst before `tick` is drawn."""
    if burst.announced:
        return burst.start_tick - config.notice_ticks <= tick
    return burst.start_tick < tick


cdef inline void advance_bursts(const Config* config, World* world) noexcept nogil:
    """Start the bursts that are due, and count the sessions announced by the end of this tick."""
    cdef int tick = world.head.tick, b, i
    cdef Burst* burst
    while config.group_capacity and is_known(config, last_group(config, world), tick + 1):
        world.head.last_group += 1
        draw_group(config, world, 0)
    for i in range(config.cells * config.slices):
        world.sources[i].announced = 0
    for b in range(config.scripted_bursts + config.group_capacity):
        burst = &world.bursts[b]
        if burst.start_tick == tick:
            for i in range(burst.sessions):
                start_session(
                    config, world, burst.cell, burst.slice, b, substream(burst.stream, i), True)
        elif burst.start_tick > tick and is_known(config, burst, tick + 1):
            i = checked(burst.cell * config.slices + burst.slice, config.cells * config.slices)
            world.sources[i].announced += burst.sessions


cdef inline void redraw_bursts(const Config* config, World* world, uint64_t key) noexcept nogil:
    """Keep what has been announced or seen; cancel or redraw the rest."""
    cdef int tick = world.head.tick, b
    cdef Burst* burst
    for b in range(config.scripted_bursts):
        burst = &world.bursts[b]
        burst.stream = substream(substream(key, 0), b)
        if not is_known(config, burst, tick):
            burst.start_tick = NEVER
    if not config.group_capacity:
        return
    world.head.group_key = substream(key, 1)
    for b in range(config.group_capacity):
        burst = &world.bursts[config.scripted_bursts + b]
        burst.stream = substream(substream(key, 2), b)
        if burst.end_tick >= tick and burst.sessions:
            draw_group_end(config, burst, tick)
    cdef double heard_s = <double>(tick + config.notice_ticks - config.warmup_ticks) / TICKS_PER_S
    draw_group(config, world, floor(heard_s) + 1)
