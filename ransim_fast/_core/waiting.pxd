# The jobs still in the system, between ticks.
from libc.stdint cimport int64_t

from .config cimport Config, tick_s
from .flows cimport job_at, next_of_flow
from .jobs cimport Job, job_time_s
from .queues cimport first_job_of, job_mbit
from .records cimport Recorder, record
from .state cimport LATE, Cursor, Episode, Flow, GpuJob, Queue, World

cdef struct Tally:
    const Config* config
    int64_t* counts  # [cell][slice]
    Recorder* recorder
    double now_s
    bint only_overdue


cdef inline void add_job(
    const Tally* tally, int c, int s, double age_s, double gpu_s, float mbit, bint offloaded
) noexcept nogil:
    """Count it, and record it as late, as if it ended now."""
    if tally.only_overdue and age_s <= tally.config.slice[s].deadline_s:
        return
    tally.counts[c * tally.config.slices + s] += 1
    if tally.recorder:
        record(tally.recorder, c, s, LATE, tally.now_s - age_s, age_s - gpu_s, gpu_s, mbit, 0,
               offloaded)


cdef inline void add_unsent(
    const Tally* tally, const World* world, int c, int s, const Job* job, int lag
) noexcept nogil:
    add_job(tally, c, s, (lag + 1) * tick_s() - job_time_s(job[0]), 0,
            job_mbit(tally.config, world, s, job), False)


cdef inline void count_waiting(
    const Config* config, const Episode* episode, bint only_overdue, int64_t* counts,
    Recorder* recorder,
) noexcept nogil:
    cdef const World* world = &episode.world
    cdef double now_s = (world.head.tick - config.warmup_ticks) * tick_s()
    cdef Tally tally = Tally(config, counts, recorder, now_s, only_overdue)
    cdef const Queue* queue = episode.network.queues
    cdef const Flow* flow = episode.network.flows
    cdef const Job* job
    cdef Cursor cursor
    cdef int c, s, lag, i, k
    for c in range(config.cells):
        for s in range(config.slices):
            for lag in range(queue.lag):
                job = first_job_of(config, world, c, s, lag) + queue.index * (lag == queue.lag - 1)
                while job < first_job_of(config, world, c + 1, s, lag):
                    add_unsent(&tally, world, c, s, job, lag)
                    job += 1
            for i in range(queue.flows):
                add_job(&tally, c, s, -flow.arrival_s, 0, flow.mbit, False)
                cursor = flow.next
                for k in range(flow.waiting):
                    if k:
                        cursor = next_of_flow(config, world, c, s, flow, cursor)
                    add_unsent(&tally, world, c, s, job_at(config, world, c, s, cursor),
                               world.head.tick - cursor.tick)
                flow += 1
            queue += 1

    cdef const GpuJob* held
    for i in range(episode.network.head.gpu_jobs):
        held = &episode.network.gpu_jobs[i]
        add_job(&tally, held.cell, held.slice, now_s - held.arrival_s, now_s - held.ready_s,
                held.mbit, held.offloaded)
