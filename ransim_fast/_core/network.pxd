# The `serve` half of the engine: run the tick just drawn under the commands now in effect.
from libc.string cimport memcpy

from .config cimport COMPUTE, TICKS_PER_S, Command, Config, tick_s
from .fastmath cimport from_db, higher, lower
from .flows cimport CellTick, deliver_departures
from .gpu cimport serve_gpus
from .measure cimport measure_traffic
from .queues cimport backlog_mbit, drain, lend_idle_share
from .radio cimport update_links
from .records cimport Recorder
from .sharing cimport share_cell, weigh_users
from .state cimport Cell, Flow, Network, Queue, Scratch, Source, World


cdef inline double tick_start_s(const Config* config, const World* world) noexcept nogil:
    return (world.head.tick - 1 - config.warmup_ticks) * tick_s()


cdef inline void drain_cell(const CellTick* now, Command command) noexcept nogil:
    """Serve each slice's FIFO on its own."""
    cdef const Config* config = now.config
    cdef Network* gpus
    cdef int c = now.cell, s
    if config.lend_idle_share:
        lend_idle_share(config, now.world, now.network, c, command.share, now.scratch)
    for s in range(config.slices):
        gpus = now.network if config.slice[s].kind == COMPUTE else NULL
        if gpus or now.recorder or config.slice[s].replayed:
            drain(config, now.world, c, s, &now.queues[s], command.share[s], now.start_s,
                  now.scratch, gpus, now.recorder)
        else:  # constant arguments let the compiler strip the hottest loop
            drain(config, now.world, c, s, &now.queues[s], command.share[s], now.start_s,
                  now.scratch, NULL, NULL)


cdef inline int start_tick(const Config* config, Network* network, const Command* commands) noexcept nogil:
    """Put the commands into effect. Returns the number of jobs at the GPUs."""
    cdef int c
    for c in range(config.cells):
        network.cells[c].power = from_db(commands[c].power_db)
        network.cells[c].offload = commands[c].offload
    return network.head.gpu_jobs


cdef inline void finish_tick(
    const Config* config, const World* world, Network* network, int first_new, Scratch* scratch,
    Recorder* recorder,
) noexcept nogil:
    """Measure what the radio did, and run the GPUs."""
    cdef const Source* source = world.sources
    cdef Queue* queue = network.queues
    cdef Cell* cell
    cdef float airtime_s
    cdef int c, s
    for c in range(config.cells):
        cell = &network.cells[c]
        airtime_s = 0
        for s in range(config.slices):
            airtime_s += queue.tick_airtime_s
            queue.airtime_s += queue.tick_airtime_s
            cell.measured.queue_mbit[s] = backlog_mbit(queue)
            measure_traffic(config, s, source.tick_mbit, source.sessions, source.announced, &cell.measured)
            source += 1
            queue += 1
        cell.measured.utilization = lower(higher(airtime_s * TICKS_PER_S, 0), 1)
        cell.efficiency_sum += cell.measured.spectral_efficiency
        cell.utilization_sum += cell.measured.utilization
        cell.energy_sum += cell.measured.utilization * cell.power
    if config.has_compute:
        serve_gpus(config, world, network, first_new, tick_start_s(config, world), scratch, recorder)


cdef inline void serve(
    const Config* config, const World* world, Network* network, const Command* commands,
    Scratch* scratch, Recorder* recorder,
) noexcept nogil:
    cdef int first_new = start_tick(config, network, commands), c
    update_links(config, world, network, scratch)
    if config.by_event:
        weigh_users(config, world, network, scratch)

    cdef CellTick now = CellTick(
        config, world, network, scratch, recorder, NULL, tick_start_s(config, world), 0)
    cdef Cell* cell
    scratch.flows_read = scratch.flows_kept = 0
    for c in range(config.cells):
        now.cell, now.queues = c, network.queues + c * config.slices
        if config.by_event:
            cell = &network.cells[c]
            cell.crowded = cell.repeated_s * TICKS_PER_S * config.adaptation.crowding
            cell.repeated_s = 0
            share_cell(&now, commands[c].share)
        else:
            drain_cell(&now, commands[c])
    if config.by_event:
        deliver_departures(&now)
        network.head.flows = scratch.flows_kept
        memcpy(network.flows, scratch.kept, scratch.flows_kept * sizeof(Flow))
    finish_tick(config, world, network, first_new, scratch, recorder)
