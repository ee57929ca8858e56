# A job is one 64-bit word, so sorting the words orders a tick's jobs by cell, then time:
#   cell (8 bits) | time within the tick (24) | size quantile (10) | user (22)
from libc.stdint cimport uint32_t, uint64_t

from .config cimport QUANTILES, TIME_STEPS, tick_s
from .random cimport substream

ctypedef uint64_t Job


cdef inline Job make_job(int cell, int time_steps, int size_quantile, int user) noexcept nogil:
    return (<Job>cell << 56 | <Job><uint32_t>time_steps << 32 | <uint32_t>size_quantile << 22
            | <uint32_t>user)


cdef inline int job_cell(Job job) noexcept nogil:
    return job >> 56


cdef inline int job_time_steps(Job job) noexcept nogil:
    return (job >> 32) & (TIME_STEPS - 1)


cdef inline float steps_s(int time_steps) noexcept nogil:
    return <float>time_steps * <float>(tick_s() / TIME_STEPS)


cdef inline float job_time_s(Job job) noexcept nogil:
    return steps_s(job_time_steps(job))


cdef inline int job_size_quantile(Job job) noexcept nogil:
    return (job >> 22) & (QUANTILES - 1)


cdef inline int job_user(Job job) noexcept nogil:
    return job & ((1 << 22) - 1)


cdef inline float offload_draw(Job job, uint64_t key) noexcept nogil:
    """On [0, 1) even as a float, so offloading 0 or 1 means none or all."""
    return <float><int>(substream(key, job >> 22) >> 40) / <float>(1 << 24)


cdef inline void sort_jobs(Job* jobs, int count) noexcept nogil:
    """Insertion sort for nearly ordered jobs. The largest three so far stay in registers,
    so a job that moves up to three places costs no mispredicted branch."""
    cdef Job low = 0, middle = 0, high = 0, job, least, emitted = 0
    cdef int i, j
    for j in range(count + 3):
        job = jobs[j] if j < count else ~<Job>0
        least = min(low, job)
        low = max(low, min(middle, job))
        middle = max(middle, min(high, job))
        high = max(high, job)
        if j < 3:
            continue
        i = j - 3
        if least < emitted:
            while i > 0 and jobs[i - 1] > least:
                jobs[i] = jobs[i - 1]
                i -= 1
        jobs[i] = least
        emitted = max(emitted, least)
