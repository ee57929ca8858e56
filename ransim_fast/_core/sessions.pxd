# A user's life: birth, talk spurts, handover and departure. All happen on tick boundaries.
from libc.math cimport exp, sin
from libc.stdint cimport uint32_t, uint64_t

from .checks cimport checked
from .config cimport BATCH, HEADINGS, Config, Slice, whole_vectors
from .cpu cimport tuned_void
from .dwelling cimport settle, stride
from .mobility cimport place, walk
from .radio cimport draw_shadows, find_gains, is_pinned, refresh_gains, single_out_signal
from .random cimport exponential, holding_ticks, next_bits, poisson, substream, uniform
from .state cimport ACTIVE, LINGERING, NEVER, VACANT, Source, User, World
from .traffic cimport set_sending

cdef enum:
    NO_BURST = -1
    FOR_GOOD = -2  # in place of a burst, for one of a slice's fixed users
    PLACEMENT_TRIES = 64


cdef inline void count_user(const Config* config, World* world, int u, int change) noexcept nogil:
    cdef int cell = checked(world.cell[u], config.cells)
    world.attached[cell] += change
    world.sources[cell * config.slices + world.users[u].slice].sessions += change
    world.counted[u] = change > 0


cdef inline void schedule(World* world, int u) noexcept nogil:
    cdef User* user = &world.users[u]
    world.wake_tick[u] = min(user.end_tick, user.toggle_tick)


cdef inline void draw_timers(const Config* config, World* world, int u, int tick) noexcept nogil:
    """When the session ends and when it next starts or stops talking, given its state at `tick`."""
    cdef User* user = &world.users[u]
    cdef const Slice* slice = &config.slice[user.slice]
    if user.burst == FOR_GOOD:
        user.end_tick = NEVER
    elif user.burst == NO_BURST:
        user.end_tick = tick + holding_ticks(&user.stream, slice.session_ticks)
    else:
        user.end_tick = world.bursts[user.burst].end_tick
    user.toggle_tick = next_toggle_tick(slice, user, tick)
    schedule(world, u)


cdef inline int next_toggle_tick(const Slice* slice, User* user, int tick) noexcept nogil:
    if slice.silence_ticks == 0:
        return NEVER
    return tick + holding_ticks(
        &user.stream, slice.spurt_ticks if user.sending else slice.silence_ticks)


cdef inline int start_session(
    const Config* config, World* world, int home, int s, int burst, uint64_t key, bint at_home
) noexcept nogil:
    """Returns its user. One that must be `at_home` stands where that cell is the strongest."""
    cdef int u = world.head.first_vacant, tick = world.head.tick, attempt
    while u < world.head.user_end and world.users[u].presence != VACANT:
        u += 1
    if u == config.user_capacity:
        world.head.overflowed = True
        return 0
    world.head.user_end = max(world.head.user_end, u + 1)
    world.head.first_vacant = u + 1

    cdef const Slice* slice = &config.slice[s]
    cdef User* user = &world.users[u]
    user.stream = substream(key, 0)
    user.job_stream = substream(key, 1)
    user.presence = ACTIVE
    user.slice = s
    user.home = home
    user.burst = burst
    user.phase = <uint32_t>next_bits(&user.stream)

    if config.terrain:
        settle(config, world, u, at_home)
    for attempt in range(0 if config.terrain else PLACEMENT_TRIES):
        place(config, world, u)
        world.cell[u] = find_gains(config, world, u)
        if not at_home or world.cell[u] == home:
            break
    if is_pinned(config, user):
        world.cell[u] = home
    single_out_signal(config, world, u)
    count_user(config, world, u, 1)
    cdef double cycle_ticks = slice.spurt_ticks + slice.silence_ticks
    set_sending(config, world, u, uniform(&user.stream) * cycle_ticks < slice.spurt_ticks)
    draw_timers(config, world, u, tick)
    return u


cdef inline void wake_user(const Config* config, World* world, int u) noexcept nogil:
    cdef User* user = &world.users[u]
    cdef int tick = world.head.tick
    if user.presence == LINGERING:
        user.presence = VACANT
        world.wake_tick[u] = NEVER
        while world.head.user_end and world.users[world.head.user_end - 1].presence == VACANT:
            world.head.user_end -= 1
        world.head.first_vacant = min(world.head.first_vacant, u)
        return
    if user.end_tick <= tick:
        set_sending(config, world, u, False)
        count_user(config, world, u, -1)
        user.presence = LINGERING
        world.wake_tick[u] = tick + config.slice[user.slice].window
        return
    set_sending(config, world, u, not user.sending)
    user.toggle_tick = next_toggle_tick(&config.slice[user.slice], user, tick)
    schedule(world, u)


cdef inline void hand_over(const Config* config, World* world, int u, int cell) noexcept nogil:
    """Its queued jobs stay put. A pinned user turns back into its own cell instead."""
    cdef bint sending = world.users[u].sending
    if is_pinned(config, &world.users[u]):
        world.users[u].heading ^= HEADINGS // 2
        return
    set_sending(config, world, u, False)
    count_user(config, world, u, -1)
    world.cell[u] = cell
    count_user(config, world, u, 1)
    set_sending(config, world, u, sending)


cdef inline tuned_void move_users(const Config* config, World* world) noexcept nogil:
    """Everyone takes a stride and attaches to the strongest site."""
    cdef int strongest[BATCH]
    cdef int first = 0, count, u
    for u in range(world.head.user_end):
        if world.users[u].presence == ACTIVE:
            walk(config, world, u)
            draw_shadows(config, world, u, config.shadow_keep, config.shadow_step_db)
    while first < world.head.user_end:
        count = min(world.head.user_end - first, BATCH)
        refresh_gains(config, world, first, whole_vectors(count), strongest)
        for u in range(first, first + count):
            if strongest[u - first] != world.cell[u] and world.users[u].presence == ACTIVE:
                hand_over(config, world, u, strongest[u - first])
            single_out_signal(config, world, u)
        first += BATCH


cdef inline tuned_void move_on_terrain(const Config* config, World* world) noexcept nogil:
    cdef int u, strongest
    for u in range(world.head.user_end):
        strongest = stride(config, world, u) if world.users[u].presence == ACTIVE else -1
        if strongest >= 0:
            if strongest != world.cell[u]:
                hand_over(config, world, u, strongest)
            single_out_signal(config, world, u)


cdef inline void offer_session(
    const Config* config, World* world, int c, int s, double birth_tick
) noexcept nogil:
    """Thin a birth drawn at the peak rate down to the cell's drifting rate."""
    cdef uint64_t* stream = &world.sources[c * config.slices + s].birth_stream
    cdef double wave = sin(world.drift_phase[c] + config.drift_rad_per_tick * birth_tick)
    if uniform(stream) < exp(config.drift_amplitude * (wave - 1)):
        start_session(config, world, c, s, NO_BURST, next_bits(stream), False)


cdef inline double birth_gap_ticks(const Config* config, World* world, int c, int s) noexcept nogil:
    cdef double peak_sessions = config.slice[s].peak_sessions * config.sites.load[c]
    if peak_sessions == 0:
        return NEVER
    cdef uint64_t* stream = &world.sources[c * config.slices + s].birth_stream
    return exponential(stream) * config.slice[s].session_ticks / peak_sessions


cdef inline void populate(const Config* config, World* world, int c, int s) noexcept nogil:
    """Start with the users that an endless past would have left."""
    cdef uint64_t* stream = &world.sources[c * config.slices + s].birth_stream
    cdef int candidate
    for candidate in range(config.slice[s].users):
        start_session(config, world, c, s, FOR_GOOD, next_bits(stream), True)
    for candidate in range(poisson(stream, config.slice[s].peak_sessions * config.sites.load[c])):
        offer_session(config, world, c, s, -exponential(stream) * config.slice[s].session_ticks)


cdef inline void advance_sessions(const Config* config, World* world) noexcept nogil:
    cdef int tick = world.head.tick, u, c, s, i, due_count, block = 0
    cdef int due[256]
    cdef Source* source = world.sources

    if config.refresh_ticks and tick % config.refresh_ticks == 0:
        if config.terrain:
            move_on_terrain(config, world)
        else:
            move_users(config, world)

    # List first and act after: few users are due, and a branch on each would mispredict.
    while block < world.head.user_end:
        due_count = 0
        for u in range(block, min(block + 256, world.head.user_end)):
            due[due_count] = u
            due_count += world.wake_tick[u] <= tick
        for i in range(due_count):
            wake_user(config, world, due[i])
        block += 256

    for c in range(config.cells):
        for s in range(config.slices):
            while source.next_birth_tick <= tick:
                offer_session(config, world, c, s, source.next_birth_tick)
                source.next_birth_tick += birth_gap_ticks(config, world, c, s)
            source += 1
