# Slice quotas as in 3GPP TS 28.541. A command is a slice's guaranteed share; `dedicated` is never
# lent, `min` is the least guarantee, and `max` caps all that the slice may use.
from .config cimport MAX_SLICES, SETS, Command, Config
from .cpu cimport tuned_void
from .fastmath cimport higher, lower
from .state cimport Split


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


cdef inline tuned_void split_carrier(
    const Config* config, const float* guaranteed, int first_set, Split* splits
) noexcept nogil:
    """The share that each slice gets while just those in a bit set have data, for SETS such sets.

    What is spare goes to them in proportion to their guarantees, each up to its maximum.
    """
    cdef float share[MAX_SLICES][SETS]
    cdef float spare[SETS]
    cdef float claims[SETS]
    cdef float offered[SETS]
    cdef int borrowing[SETS]
    cdef int capped[SETS]  # both are bit sets of slices
    cdef float least_claim = 1e-3  # so that a slice with no guarantee can still borrow
    cdef float claim, most
    cdef int unsettled = config.lend_idle_share, s, k
    for k in range(SETS):
        spare[k], borrowing[k] = 1, first_set + k
    for s in range(config.slices):
        for k in range(SETS):
            share[s][k] = guaranteed[s] * (borrowing[k] >> s & 1)
            spare[k] -= higher(share[s][k], config.slice[s].dedicated_share)
    while unsettled:
        for k in range(SETS):
            claims[k] = 0
        for s in range(config.slices):
            for k in range(SETS):
                claims[k] += (guaranteed[s] + least_claim) * (borrowing[k] >> s & 1)
        for k in range(SETS):
            offered[k] = higher(spare[k], 0) / higher(claims[k], least_claim)
            spare[k] = capped[k] = 0
        for s in range(config.slices):
            claim, most = guaranteed[s] + least_claim, config.slice[s].max_share
            for k in range(SETS):
                share[s][k] += offered[k] * claim * (borrowing[k] >> s & 1)
                spare[k] += higher(share[s][k] - most, 0)
                capped[k] |= (share[s][k] > most) << s
                share[s][k] = lower(share[s][k], most)
        unsettled = 0
        for k in range(SETS):
            borrowing[k] = (borrowing[k] & ~capped[k]) * (capped[k] > 0)
            unsettled |= borrowing[k]

    cdef float slowdown[SETS]
    for s in range(config.slices):
        for k in range(SETS):
            slowdown[k] = <float>1 / higher(share[s][k], 1e-20)
        for k in range(SETS):
            splits[k].share[s], splits[k].slowdown[s] = share[s][k], slowdown[k]
