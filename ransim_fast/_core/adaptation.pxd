# LTE's link adaptation, among neighbours that send in bursts.
#
# A neighbour is on for its utilisation's share of the time. What a user hears of them all is cut
# down to two levels, quiet and loud, with the same mean, variance and skew. Its coding follows its
# last CQI report, which saw one level or the other. A block that was coded for the quiet level and
# meets the loud one may be lost, and is sent again.
from libc.math cimport sqrtf

from .checks cimport checked
from .config cimport (
    BATCH, LINK_LOWEST_DB, LINK_POINTS, LINK_POINTS_PER_DB, MAX_CELLS, Adaptation, Config,
    whole_vectors,
)
from .fastmath cimport fast_log2, higher, lower
from .state cimport Collisions, Network, Scratch, World


cdef inline void read_curve(const float* curve, float* values, int count) noexcept nogil:
    """Turn a batch of SINRs into efficiencies. Only the look-ups are made one by one."""
    cdef int point[BATCH]
    cdef float below[BATCH]
    cdef float above[BATCH]
    cdef float past_db  # how far past the curve's lowest point
    cdef int u
    for u in range(count):
        past_db = <float>3.0103 * fast_log2(higher(values[u], 1e-30)) - <int>LINK_LOWEST_DB
        values[u] = lower(higher(past_db * <int>LINK_POINTS_PER_DB, 0), LINK_POINTS - 2)
    for u in range(count):  # GCC vectorises neither loop if they are one
        point[u] = <int>values[u]
        values[u] -= point[u]
    for u in range(count):
        below[u], above[u] = curve[point[u]], curve[point[u] + 1]
    for u in range(count):
        values[u] = below[u] + values[u] * (above[u] - below[u])


cdef inline float widened(float chance, float factor) noexcept nogil:
    """Multiplies the odds."""
    return factor * chance / (<float>1 + (factor - <float>1) * chance)


cdef inline void adapt_to_bursts(
    const Config* config, const World* world, const Network* network, Scratch* scratch
) noexcept nogil:
    cdef float measuring[MAX_CELLS]  # the chance that a report saw the neighbours at all
    cdef int users = whole_vectors(world.head.user_end), c, first = 0
    for c in range(config.cells):
        measuring[c] = widened(network.cells[c].measured.utilization, config.adaptation.measuring)
    while first < users:
        adapt_batch(config, world, network, measuring, first,
                    whole_vectors(min(users - first, BATCH)), scratch)
        first += BATCH


cdef inline void adapt_batch(
    const Config* config, const World* world, const Network* network, const float* measuring,
    int first, int count, Scratch* scratch,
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
    cdef float busy, power, heard, skew, spread, chance
    cdef int u, c
    for u in range(count):
        mean[u], variance[u], third[u] = 0, 1e-6, 0
        c = checked(world.cell[first + u], config.cells)
        signal[u] = network.cells[c].power * world.signal[first + u]
        reported[u] = measuring[c]
    for c in range(config.cells):
        busy, power = network.cells[c].measured.utilization, network.cells[c].power
        gain = world.interference + <size_t>c * config.user_capacity + first
        for u in range(count):
            heard = lower(power * gain[u], 1e11)  # its cube must fit a float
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
        quiet[u] = signal[u] / heard
        loud[u] = signal[u] / (heard + spread)
    read_curve(config.link_curve, quiet, count)
    read_curve(config.link_curve, loud, count)

    cdef Collisions* collisions = scratch.collisions + first
    cdef float* efficiency = scratch.efficiency + first
    cdef float* seconds_per_mbit = scratch.seconds_per_mbit + first
    cdef float bandwidth_mhz = config.setting.bandwidth_mhz, kept, twice, repeats, coded
    for u in range(count):
        kept = loud[u] / quiet[u]
        chance = (<float>1 - reported[u]) * lower(fit.fragility * higher(<float>1 - kept, 0), 1)
        twice = hit[u] * higher(<float>1 - fit.combining * kept, 0)
        repeats = chance * hit[u] * (<float>1 + twice * (<float>1 + twice))
        coded = higher(quiet[u] + reported[u] * (loud[u] - quiet[u]), lower(loud[u], quiet[u]))
        collisions[u] = Collisions(chance, hit[u], twice, repeats / (<float>1 + repeats))
        efficiency[u] = coded
        seconds_per_mbit[u] = (<float>1 + repeats) / (bandwidth_mhz * coded)
