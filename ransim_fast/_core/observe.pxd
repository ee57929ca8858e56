# One step of observation, written to the columns that the field table assigns.
from libc.string cimport memset

from .checks cimport checked
from .config cimport FULL_BUFFER, MAX_SLICES, Columns, Command, Config
from .queues cimport backlog_mbit
from .state cimport DROPPED, LATE, ON_TIME, Cell, GpuJob, Network, Queue, Source, World


cdef inline void observe_targets(
    const Config* config, const World* world, Network* network, int ticks, float* row
) noexcept nogil:
    """Write the target fields, and start the network's next step."""
    cdef const Columns* at = &config.columns
    cdef const Source* source = world.sources
    cdef Queue* queue = network.queues
    cdef Cell* cell
    cdef float* out
    cdef int c, s, announced
    for c in range(config.cells):
        announced = 0
        for s in range(config.slices):
            out = row + c * at.per_cell + s * at.per_slice
            out[at.arrivals] = source.step_arrivals
            out[at.arrived_mbit] = source.step_mbit
            out[at.on_time] = queue.outcomes[<int>ON_TIME]
            out[at.late] = queue.outcomes[<int>LATE]
            out[at.dropped] = queue.outcomes[<int>DROPPED]
            out[at.queue_mbit] = backlog_mbit(queue)
            out[at.hol_delay_s] = queue.hol_delay_s
            out[at.sessions] = source.sessions
            if config.slice[s].kind == FULL_BUFFER:
                out = row + c * at.per_cell + config.slice[s].buffer_column
                out[at.served_mbit] = queue.served_mbit
                out[at.shortfall_mbit] = queue.shortfall_mbit
                queue.served_mbit = queue.shortfall_mbit = 0
            memset(queue.outcomes, 0, sizeof(queue.outcomes))
            announced += source.announced
            source += 1
            queue += 1
        cell = &network.cells[c]
        out = row + c * at.per_cell
        out[at.spectral_efficiency] = cell.efficiency_sum / ticks
        out[at.utilization] = cell.utilization_sum / ticks
        out[at.energy] = cell.energy_sum / ticks
        out[at.edge_jobs] = 0
        out[at.edge_wait_s] = cell.measured.edge_wait_s
        out[at.cloud_done] = cell.cloud_done
        out[at.announced_sessions] = announced
        cell.efficiency_sum = cell.utilization_sum = cell.energy_sum = 0
        cell.cloud_done = 0

    cdef const GpuJob* job
    row[at.cloud_jobs] = 0
    row[at.cloud_wait_s] = network.cells[0].measured.cloud_wait_s
    for s in range(network.head.gpu_jobs):
        job = &network.gpu_jobs[s]
        c = at.cloud_jobs if job.offloaded else job.cell * at.per_cell + at.edge_jobs
        row[checked(c, at.width)] += 1


cdef inline void start_world_step(const Config* config, World* world) noexcept nogil:
    cdef int i
    for i in range(config.cells * config.slices):
        world.sources[i].step_arrivals = 0
        world.sources[i].step_mbit = 0


cdef inline void add_commands(const Config* config, const Command* commands, Command* sums) noexcept nogil:
    cdef int c, s
    for c in range(config.cells):
        for s in range(MAX_SLICES):
            sums[c].share[s] += commands[c].share[s]
        sums[c].offload += commands[c].offload
        sums[c].power_db += commands[c].power_db


cdef inline void write_command(
    const Config* config, const Command* total, int ticks, float* out
) noexcept nogil:
    """The mean of `ticks` commands, in the order of the command fields."""
    cdef int s
    for s in range(config.slices):
        out[s] = total.share[s] / ticks
    out[config.slices] = total.offload / ticks
    out[config.slices + 1] = total.power_db / ticks


cdef inline void observe_commands(
    const Config* config, Command* sums, int ticks, float* out
) noexcept nogil:
    """Write the step's mean command of every cell from `out` on, and clear the sums."""
    cdef int c
    for c in range(config.cells):
        write_command(config, &sums[c], ticks, out + c * config.columns.per_cell)
    memset(sums, 0, config.cells * sizeof(Command))
