# Slice quotas as in 3GPP TS 28.541. A command is a slice's guaranteed share; `dedicated` is never
# lent, `min` is the least guarantee, and `max` caps all that the slice may use.
from .config cimport Command, Config
from .fastmath cimport higher, lower


cdef inline void hold_quotas(const Config* config, Command* command) noexcept nogil:
    """Clip each guarantee; if they then overfill the carrier, shrink the parts above the minima."""
    cdef float above = 0, room = 1
    cdef int s
    for s in range(config.slices):
        command.share[s] = lower(
            higher(command.share[s], config.slice[s].min_share), config.slice[s].max_share)
        above += command.share[s] - config.slice[s].min_share
        room -= config.slice[s].min_share
    room = higher(room, 0)
    for s in range(config.slices if above > room else 0):
        command.share[s] = config.slice[s].min_share + room / above * (
            command.share[s] - config.slice[s].min_share)


cdef inline void split_carrier(
    const Config* config, const float* guaranteed, int backlogged, float* share
) noexcept nogil:
    """The share that each slice gets while just those in the bit set `backlogged` have data.

    What is spare goes to them in proportion to their guarantees, each up to its maximum.
    """
    cdef float spare = 1, claims, offered
    cdef float least_claim = 1e-3  # so that a slice with no guarantee can still borrow
    cdef int borrowing = backlogged * config.lend_idle_share, capped = 1, s
    for s in range(config.slices):
        share[s] = guaranteed[s] * (backlogged >> s & 1)
        spare -= higher(share[s], config.slice[s].dedicated_share)
    while borrowing and capped and spare > 0:
        claims = 0
        for s in range(config.slices):
            claims += (guaranteed[s] + least_claim) * (borrowing >> s & 1)
        offered = spare / claims
        spare = capped = 0
        for s in range(config.slices):
            share[s] += offered * (guaranteed[s] + least_claim) * (borrowing >> s & 1)
            if share[s] > config.slice[s].max_share:
                spare += share[s] - config.slice[s].max_share
                share[s] = config.slice[s].max_share
                capped |= 1 << s
        borrowing &= ~capped
