# LTE's link adaptation, among neighbours that send in bursts.
#
# A neighbour is on for its utilisation's share of the time. What a user hears of them all is cut
# down to two levels, quiet and loud, with the same mean, variance and skew. Its coding follows its
# last CQI report, which saw one level or the other. A block that was coded for the quiet level and
# meets the loud one may be lost, and is sent again.
from libc.math cimport sqrtf
from libc.string cimport memcpy

from .checks cimport checked
from .config cimport (
    LINK_LOWEST_DB, LINK_POINTS, LINK_POINTS_PER_DB, MAX_CELLS, Adaptation, Config,
)
from .fastmath cimport fast_log2, higher, lower
from .state cimport Network, Scratch, World

cdef enum:
    BATCH = 64  # users worked on at once, in local arrays, so that the loops vectorise


cdef inline float read_curve(const float* curve, float sinr) noexcept nogil:
    cdef float sinr_db = <float>3.0103 * fast_log2(higher(sinr, 1e-30))
    cdef float at = lower(higher((sinr_db - <int>LINK_LOWEST_DB) * <int>LINK_POINTS_PER_DB, 0), LINK_POINTS - 2)
    cdef int point = <int>at
    return curve[point] + (at - point) * (curve[point + 1] - curve[point])


cdef inline float widened(float chance, float factor) noexcept nogil:
    """Multiplies the odds."""
    return factor * chance / (<float>1 + (factor - <float>1) * chance)


cdef inline void adapt_to_bursts(
    const Config* config, const World* world, const Network* network, const float* power,
    Scratch* scratch,
) noexcept nogil:
    cdef float measuring[MAX_CELLS]  # the chance that a report saw the neighbours at all
    cdef int users = (world.head.user_end + 3) & ~3, c, first = 0
    for c in range(config.cells):
        measuring[c] = widened(network.cells[c].measured.utilization, config.adaptation.measuring)
    while first < users:
        adapt_batch(config, world, network, power, measuring, first, min(users - first, BATCH), scratch)
        first += BATCH


cdef inline void adapt_batch(
    const Config* config, const World* world, const Network* network, const float* power,
    const float* measuring, int first, int count, Scratch* scratch,
) noexcept nogil:
    cdef float mean[BATCH]  # the first three cumulants of the interference, over noise
    cdef float variance[BATCH]
    cdef float third[BATCH]
    cdef float signal[BATCH]
    cdef float reported[BATCH]  # the chance that the last report saw the loud level
    cdef float hit[BATCH]
    cdef float quiet[BATCH]  # the efficiency at each level
    cdef float loud[BATCH]
    cdef Adaptation fit = config.adaptation
    cdef const float* gain
    cdef float busy, heard, skew, spread, chance
    cdef int u, c
    for u in range(count):
        mean[u], variance[u], third[u] = 0, 1e-6, 0
        c = checked(world.cell[first + u], config.cells)
        signal[u] = power[c] * world.signal[first + u]
        reported[u] = measuring[c]
    for c in range(config.cells):
        busy = network.cells[c].measured.utilization
        gain = world.interference + <size_t>c * config.user_capacity + first
        for u in range(count):
            heard = lower(power[c] * gain[u], 1e11)  # its cube must fit a float
            mean[u] += busy * heard
            variance[u] += busy * (<float>1 - busy) * heard * heard
            third[u] += busy * (<float>1 - busy) * (<float>1 - <float>2 * busy) * heard * heard * heard
    for u in range(count):
        skew = third[u] / variance[u]
        spread = sqrtf(skew * skew + <float>4 * variance[u])
        chance = lower(higher(<float>0.5 - <float>0.5 * skew / spread, 0), 1)
        reported[u] *= widened(chance, fit.reported)
        hit[u] = widened(chance, fit.hit)
        heard = <float>1 + higher(mean[u] - chance * spread, 0)
        quiet[u] = read_curve(config.link_curve, signal[u] / heard)
        loud[u] = read_curve(config.link_curve, signal[u] / (heard + spread))

    cdef float exposed[BATCH]
    cdef float again[BATCH]
    cdef float repeated[BATCH]
    cdef float efficiency[BATCH]
    cdef float seconds_per_mbit[BATCH]
    cdef float bandwidth_mhz = config.setting.bandwidth_mhz, kept, repeats
    for u in range(count):
        kept = loud[u] / quiet[u]
        exposed[u] = (<float>1 - reported[u]) * lower(fit.fragility * higher(<float>1 - kept, 0), 1)
        again[u] = hit[u] * higher(<float>1 - fit.combining * kept, 0)
        repeats = exposed[u] * hit[u] * (<float>1 + again[u] * (<float>1 + again[u]))
        repeated[u] = repeats / (<float>1 + repeats)
        efficiency[u] = quiet[u] + reported[u] * (loud[u] - quiet[u])
        efficiency[u] = higher(efficiency[u], lower(loud[u], quiet[u]))
        seconds_per_mbit[u] = (<float>1 + repeats) / (bandwidth_mhz * efficiency[u])
    cdef size_t size = count * sizeof(float)
    memcpy(scratch.efficiency + first, efficiency, size)
    memcpy(scratch.seconds_per_mbit + first, seconds_per_mbit, size)
    memcpy(scratch.collisions.exposed + first, exposed, size)
    memcpy(scratch.collisions.hit + first, hit, size)
    memcpy(scratch.collisions.again + first, again, size)
    memcpy(scratch.collisions.repeated + first, repeated, size)
