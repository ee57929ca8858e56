# The `serve` half of the engine: run the tick just drawn under the commands now in effect.
from .config cimport COMPUTE, MAX_CELLS, TICKS_PER_S, Command, Config, tick_s
from .fastmath cimport from_db, higher, lower
from .gpu cimport serve_gpus
from .queues cimport backlog_mbit, drain, lend_idle_share
from .radio cimport update_links
from .records cimport Recorder
from .state cimport Cell, Network, Queue, Scratch, Source, World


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

    cdef const Source* source = world.sources
    cdef Queue* queue = network.queues
    cdef Cell* cell
    cdef Network* gpus
    cdef Command command
    cdef float airtime_s, share, busy_s
    for c in range(config.cells):
        cell = &network.cells[c]
        command = commands[c]
        cell.offload = command.offload
        if config.lend_idle_share:
            lend_idle_share(config, world, network, c, command.share, scratch)
        airtime_s = 0
        for s in range(config.slices):
            share = command.share[s]
            gpus = network if config.slice[s].kind == COMPUTE else NULL
            if gpus or recorder or config.slice[s].replayed:
                busy_s = drain(config, world, c, s, queue, share, start_s, scratch, gpus, recorder,
                               config.slice[s].replayed)
            else:  # constant arguments let the compiler strip the hottest loop
                busy_s = drain(config, world, c, s, queue, share, start_s, scratch, NULL, NULL, False)
            airtime_s += share * busy_s
            cell.measured.queue_mbit[s] = backlog_mbit(queue)
            cell.measured.arrival_mbit_per_s[s] = source.tick_mbit * TICKS_PER_S
            cell.measured.announced_mbit_per_s[s] = source.announced * config.slice[s].session_mbit_per_s
            source += 1
            queue += 1
        cell.measured.utilization = lower(higher(airtime_s * TICKS_PER_S, 0), 1)
        cell.efficiency_sum += cell.measured.spectral_efficiency
        cell.utilization_sum += cell.measured.utilization
        cell.energy_sum += cell.measured.utilization * power[c]

    if config.has_compute:
        serve_gpus(config, world, network, first_new, start_s, scratch, recorder)
