# Compute jobs after the radio: a FIFO GPU at each cell, or the processor-sharing cloud.
from libc.math cimport INFINITY

from .checks cimport checked
from .config cimport Config, tick_s
from .records cimport Recorder, record
from .state cimport DROPPED, LATE, Cell, GpuJob, Network, Scratch, World


cdef inline void admit(
    const Config* config, Network* network, int c, int s, float mbit, float offload_draw,
    double arrival_s, double ready_s, float air_s, float efficiency,
) noexcept nogil:
    """Take a job off the radio. Its GPU time is in proportion to its size."""
    if network.head.gpu_jobs == config.gpu_capacity:
        network.head.overflowed = True
        return
    cdef bint offloaded = offload_draw < network.cells[c].offload
    cdef double mean_job_s = config.cloud_job_s if offloaded else config.edge_job_s
    network.gpu_jobs[network.head.gpu_jobs] = GpuJob(
        arrival_s, ready_s, INFINITY, arrival_s + config.slice[s].drop_s,
        mean_job_s * mbit / config.slice[s].mean_mbit, mbit, efficiency, air_s, c, s, offloaded,
        False)
    network.head.gpu_jobs += 1


cdef inline void sort_by_ready(GpuJob* jobs, int count) noexcept nogil:
    """Shell sort: nearly free for the usual two or three jobs, and fine for thousands."""
    cdef int gap = 1, i, j
    cdef GpuJob job
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for j in range(gap, count):
            job = jobs[j]
            i = j
            while i >= gap and jobs[i - gap].ready_s > job.ready_s:
                jobs[i] = jobs[i - gap]
                i -= gap
            jobs[i] = job
        gap //= 3


cdef inline void finish_at(GpuJob* job, double finish_s) noexcept nogil:
    job.dropped = finish_s > job.expiry_s
    job.done_s = min(finish_s, job.expiry_s)


cdef inline void share_cloud(
    const Config* config, GpuJob* jobs, int first_new, int count, double tenants, double now_s,
    int* sharing,
) noexcept nogil:
    """Step from event to event through one tick: an arrival, a completion or an expiry."""
    cdef double end_s = now_s + tick_s(), event_s, leave_s, slowdown, served_s
    cdef int active = 0, arriving = first_new, leaving, i
    cdef GpuJob* job
    for i in range(first_new):
        sharing[active] = i
        active += jobs[i].done_s == INFINITY
    while True:
        while arriving < count and not jobs[arriving].offloaded:
            arriving += 1
        event_s = max(jobs[arriving].ready_s, now_s) if arriving < count else end_s
        slowdown = active + tenants
        leaving = -1
        for i in range(active):
            job = &jobs[sharing[i]]
            leave_s = min(now_s + job.work_s * slowdown, job.expiry_s)
            leaving = i if leave_s < event_s else leaving
            event_s = min(leave_s, event_s)
        if active:
            served_s = (event_s - now_s) / slowdown
            for i in range(active):
                jobs[sharing[i]].work_s -= served_s
        now_s = event_s
        if leaving >= 0:
            job = &jobs[sharing[leaving]]
            finish_at(job, now_s + config.round_trip_s if now_s < job.expiry_s else INFINITY)
            active -= 1
            sharing[leaving] = sharing[active]
        elif arriving < count:
            sharing[checked(active, config.gpu_capacity)] = arriving
            active += 1
            arriving += 1
        else:
            return


cdef inline void serve_gpus(
    const Config* config, const World* world, Network* network, int first_new, double start_s,
    Scratch* scratch, Recorder* recorder,
) noexcept nogil:
    """Run both kinds of GPU for a tick. Jobs from `first_new` on left the radio during it."""
    cdef GpuJob* jobs = network.gpu_jobs
    cdef GpuJob* job
    cdef Cell* cell
    cdef int count = network.head.gpu_jobs, kept = 0, at_cloud = 0, i, outcome
    cdef double end_s = start_s + tick_s()
    sort_by_ready(jobs + first_new, count - first_new)

    # At a FIFO a job's end is known as soon as it joins.
    for i in range(first_new, count):
        job = &jobs[i]
        if not job.offloaded:
            cell = &network.cells[checked(job.cell, config.cells)]
            finish_at(job, max(cell.edge_free_s, job.ready_s) + job.work_s)
            cell.edge_free_s = max(cell.edge_free_s, job.done_s)
    share_cloud(config, jobs, first_new, count, world.head.tenants, start_s, scratch.sharing)

    # A job counts in the tick in which it ends.
    for i in range(count):
        job = &jobs[i]
        if job.done_s > end_s:
            at_cloud += job.offloaded
            jobs[kept] = job[0]
            kept += 1
            continue
        outcome = LATE * (job.done_s - job.arrival_s + job.air_s > config.slice[job.slice].deadline_s)
        outcome = DROPPED if job.dropped else outcome
        network.queues[job.cell * config.slices + job.slice].outcomes[outcome] += 1
        network.cells[job.cell].cloud_done += job.offloaded & (not job.dropped)
        if recorder:
            record(recorder, job.cell, job.slice, outcome, job.arrival_s,
                   job.ready_s - job.arrival_s + job.air_s, job.done_s - job.ready_s, job.mbit,
                   job.efficiency, job.offloaded)
    network.head.gpu_jobs = kept

    for i in range(config.cells):
        cell = &network.cells[i]
        cell.measured.edge_wait_s = max(cell.edge_free_s - end_s, 0.0)
        cell.measured.cloud_wait_s = config.cloud_job_s * (at_cloud + world.head.tenants)
