# What a rule is told of its cell, by the engine or from another network's report.
from .config cimport FULL_BUFFER, TICKS_PER_S, Columns, Config
from .state cimport Measurement


cdef inline void measure_traffic(
    const Config* config, int s, double tick_mbit, double sessions, double announced,
    Measurement* measured,
) noexcept nogil:
    measured.arrival_mbit_per_s[s] = tick_mbit * TICKS_PER_S
    if config.slice[s].kind == FULL_BUFFER:  # a rule takes its target for its traffic
        measured.arrival_mbit_per_s[s] = sessions * config.slice[s].session_mbit_per_s
    measured.announced_mbit_per_s[s] = announced * config.slice[s].session_mbit_per_s


cdef inline void measure_observed(
    const Config* config, const float* row, const float* announced, int c, Measurement* measured
) noexcept nogil:
    """From the observation of one tick, and the cell's announced sessions by slice."""
    cdef const Columns* at = &config.columns
    cdef const float* cell = row + c * at.per_cell
    cdef const float* own
    cdef int s
    for s in range(config.slices):
        own = cell + s * at.per_slice
        measure_traffic(config, s, own[at.arrived_mbit], own[at.sessions], announced[s], measured)
        measured.queue_mbit[s] = own[at.queue_mbit]
    measured.spectral_efficiency = cell[at.spectral_efficiency]
    measured.utilization = cell[at.utilization]
    measured.edge_wait_s = cell[at.edge_wait_s]
    measured.cloud_wait_s = row[at.cloud_wait_s]
