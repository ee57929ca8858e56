# The `serve` half of the engine: run the tick just drawn under the commands now in effect.
from libc.string cimport memcpy

from .config cimport COMPUTE, MAX_CELLS, TICKS_PER_S, Command, Config, tick_s
from .fastmath cimport from_db, higher, lower
from .flows cimport CellTick
from .gpu cimport serve_gpus
from .measure cimport measure_traffic
from .queues cimport backlog_mbit, drain, lend_idle_share
from .radio cimport update_links
from .records cimport Recorder
from .sharing cimport share_cell, weigh_users
from .state cimport Cell, Flow, Network, Queue, Scratch, Source, World


cdef inline float drain_cell(const CellTick* now, Command command) noexcept nogil:
    """Serve each slice's FIFO on its own, and return the seconds of the whole carrier used."""
    cdef const Config* config = now.config
    cdef Network* gpus
    cdef float airtime_s = 0, share, busy_s
    cdef int c = now.cell, s
    if config.lend_idle_share:
        lend_idle_share(config, now.world, now.network, c, command.share, now.scratch)
    for s in range(config.slices):
        share = command.share[s]
        gpus = now.network if config.slice[s].kind == COMPUTE else NULL
        if gpus or now.recorder or config.slice[s].replayed:
            busy_s = drain(config, now.world, c, s, &now.queues[s], share, now.start_s, now.scratch,
                           gpus, now.recorder, config.slice[s].replayed)
        else:  # constant arguments let the compiler strip the hottest loop
            busy_s = drain(config, now.world, c, s, &now.queues[s], share, now.start_s, now.scratch,
                           NULL, NULL, False)
        now.queues[s].airtime_s += share * busy_s
        airtime_s += share * busy_s
    return airtime_s


cdef inline void serve(
    const Config* config, const World* world, Network* network, const Command* commands,
    Scratch* scratch, Recorder* recorder,
) noexcept nogil:
    cdef double start_s = (world.head.tick - 1 - config.warmup_ticks) * tick_s()
    cdef float power[MAX_CELLS]
    cdef int first_new = network.head.gpu_jobs, c, s
    for c in range(config.cells):
        power[c] = from_db(commands[c].power_db)
    update_links(config, world, network, power, scratch)
    if config.by_event:
        weigh_users(config, world, network, scratch)

    cdef const Source* source = world.sources
    cdef Queue* queue = network.queues
    cdef Cell* cell
    cdef CellTick now = CellTick(config, world, network, scratch, recorder, queue, start_s, 0, 0)
    cdef float airtime_s
    scratch.flows_read = scratch.flows_kept = 0
    for c in range(config.cells):
        cell = &network.cells[c]
        cell.offload = commands[c].offload
        now.cell = c
        now.queues = queue
        if config.by_event:
            now.crowded = cell.repeated_s * TICKS_PER_S * config.adaptation.crowding
            cell.repeated_s = 0
            airtime_s = share_cell(&now, commands[c].share)
        else:
            airtime_s = drain_cell(&now, commands[c])
        for s in range(config.slices):
            cell.measured.queue_mbit[s] = backlog_mbit(queue)
            measure_traffic(config, s, source.tick_mbit, source.sessions, source.announced, &cell.measured)
            source += 1
            queue += 1
        cell.measured.utilization = lower(higher(airtime_s * TICKS_PER_S, 0), 1)
        cell.efficiency_sum += cell.measured.spectral_efficiency
        cell.utilization_sum += cell.measured.utilization
        cell.energy_sum += cell.measured.utilization * power[c]

    if config.by_event:
        network.head.flows = scratch.flows_kept
        memcpy(network.flows, scratch.kept, scratch.flows_kept * sizeof(Flow))
    if config.has_compute:
        serve_gpus(config, world, network, first_new, start_s, scratch, recorder)
