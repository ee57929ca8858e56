# The `draw` half of the engine. Nothing here reads a command.
from libc.math cimport M_PI
from libc.stdint cimport uint64_t

from .bursts cimport advance_bursts, redraw_bursts
from .config cimport MAX_SLICES, Config
from .random cimport exponential, poisson, substream, uniform
from .replay cimport draw_replayed
from .sessions cimport NO_BURST, advance_sessions, birth_gap_ticks, draw_timers, populate
from .state cimport ACTIVE, NEVER, Source, User, World
from .traffic cimport draw_arrivals

cdef enum StreamLabel:
    BIRTHS, JOBS, TENANTS, BURSTS, USERS, DRIFT, POPULATION, OFFLOAD, REPLAY


cdef inline uint64_t source_stream(uint64_t key, int label, int c, int s) noexcept nogil:
    return substream(substream(key, label), c * MAX_SLICES + s)


cdef inline double tenant_gap_ticks(const Config* config, World* world) noexcept nogil:
    cdef double changes_per_stay = config.tenants + world.head.tenants
    if not config.tenants_vary or changes_per_stay == 0:
        return NEVER
    return exponential(&world.head.tenant_stream) * config.tenant_stay_ticks / changes_per_stay


cdef inline void advance_tenants(const Config* config, World* world) noexcept nogil:
    """Tenants come as a Poisson process and stay for exponential times."""
    cdef double pick
    while world.head.next_tenant_tick <= world.head.tick:
        pick = uniform(&world.head.tenant_stream) * (config.tenants + world.head.tenants)
        world.head.tenants += 1 if pick < config.tenants else -1
        world.head.next_tenant_tick += tenant_gap_ticks(config, world)


cdef inline void redraw(const Config* config, World* world, uint64_t key) noexcept nogil:
    """Replace everything still to come, so that it depends only on `key` and the present."""
    cdef int tick = world.head.tick, c, s, u
    cdef Source* source = world.sources
    for c in range(config.cells):
        for s in range(config.slices):
            source.birth_stream = source_stream(key, BIRTHS, c, s)
            source.job_stream = source_stream(key, JOBS, c, s)
            source.next_birth_tick = tick - 1 + birth_gap_ticks(config, world, c, s)
            source.poisson_credit = exponential(&source.job_stream)
            source += 1
    world.head.tenant_stream = substream(key, TENANTS)
    world.head.next_tenant_tick = tick - 1 + tenant_gap_ticks(config, world)
    world.head.offload_key = substream(key, OFFLOAD)
    world.head.replay_key = substream(key, REPLAY)
    world.head.redrawn_tick = world.head.redrawn_tick or tick
    redraw_bursts(config, world, substream(key, BURSTS))

    cdef User* user
    for u in range(world.head.user_end):
        user = &world.users[u]
        if user.presence == ACTIVE:
            user.stream = substream(substream(key, USERS), 2 * u)
            user.job_stream = substream(substream(key, USERS), 2 * u + 1)
            if user.burst >= 0 and not world.bursts[user.burst].announced:
                user.burst = NO_BURST  # to an operator it is a session like any other
            draw_timers(config, world, u, tick - 1)


cdef inline void redraw_future(
    const Config* config, World* world, uint64_t seed, uint64_t future
) noexcept nogil:
    cdef uint64_t moment = substream(~world.head.seed, world.head.tick)
    redraw(config, world, substream(substream(moment, seed), future))


cdef inline void reset_world(const Config* config, World* world, uint64_t seed) noexcept nogil:
    """Fill a zeroed world. The caller adds the scripted bursts."""
    cdef uint64_t stream = substream(seed, DRIFT)
    cdef int c, s
    world.head.seed = seed
    for c in range(config.cells):
        world.drift_phase[c] = 2 * M_PI * uniform(&stream)
        for s in range(config.slices):
            world.sources[c * config.slices + s].birth_stream = source_stream(seed, POPULATION, c, s)
            populate(config, world, c, s)
    world.head.tenants = poisson(&stream, config.tenants) if config.tenants_vary else config.tenants
    redraw(config, world, seed)


cdef inline void draw(const Config* config, World* world) noexcept nogil:
    """Lay down the next tick's tape: gains, arrivals, sizes, offload draws and tenants."""
    advance_sessions(config, world)
    advance_bursts(config, world)
    advance_tenants(config, world)
    draw_arrivals(config, world)
    cdef int s
    for s in range(config.slices if config.staged_capacity else 0):
        if config.slice[s].replayed:
            draw_replayed(config, world, s)
    world.head.tick += 1
