# The jobs still in the system, between ticks.
from libc.stdint cimport int64_t

from .config cimport Config, Slice, tick_s
from .jobs cimport Job, job_size_quantile, job_time_s
from .queues cimport slot_of
from .records cimport Recorder, record
from .state cimport LATE, Episode, GpuJob, Queue, World


cdef inline void count_waiting(
    const Config* config, const Episode* episode, bint only_overdue, int64_t* counts,
    Recorder* recorder,
) noexcept nogil:
    """Add them to `counts[cell, slice]`, and record each as late, as if it ended now."""
    cdef const World* world = &episode.world
    cdef double now_s = (world.head.tick - config.warmup_ticks) * tick_s(), age_s
    cdef const Slice* slice
    cdef const Queue* queue
    cdef const int* bounds
    cdef size_t offset
    cdef int c, s, lag, slot, i
    cdef Job job
    for c in range(config.cells):
        for s in range(config.slices):
            slice = &config.slice[s]
            queue = &episode.network.queues[c * config.slices + s]
            for lag in range(queue.lag):
                slot = slot_of(config, world, s, lag)
                bounds = world.first_job[s] + slot * (config.cells + 1) + c
                offset = <size_t>slot * slice.job_capacity
                for i in range(bounds[0] + queue.index * (lag == queue.lag - 1), bounds[1]):
                    job = world.jobs[s][offset + i]
                    age_s = (lag + 1) * tick_s() - job_time_s(job)
                    if only_overdue and age_s <= slice.deadline_s:
                        break
                    counts[c * config.slices + s] += 1
                    if recorder:
                        record(recorder, c, s, LATE, now_s - age_s, age_s, 0,
                               world.job_mbit[s][offset + i] if slice.replayed
                               else slice.sizes_mbit[job_size_quantile(job)], 0, False)

    cdef const GpuJob* held
    for i in range(episode.network.head.gpu_jobs):
        held = &episode.network.gpu_jobs[i]
        if only_overdue and now_s - held.arrival_s <= config.slice[held.slice].deadline_s:
            continue
        counts[held.cell * config.slices + held.slice] += 1
        if recorder:
            record(recorder, held.cell, held.slice, LATE, held.arrival_s,
                   held.ready_s - held.arrival_s, now_s - held.ready_s, held.mbit, held.efficiency,
                   held.offloaded)
