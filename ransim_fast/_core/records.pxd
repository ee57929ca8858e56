# Opt-in records of finished jobs. The layout matches `ransim_fast.engine.records.JOB_RECORD`.
from libc.stdint cimport int8_t, int16_t

from .checks cimport checked

cdef struct JobRecord:
    double arrival_s
    float radio_s, gpu_s, mbit, spectral_efficiency
    int episode
    int16_t cell
    int8_t slice, outcome, offloaded

cdef struct Recorder:
    JobRecord* records
    Py_ssize_t count, capacity
    int episode


cdef inline void record(
    Recorder* recorder, int cell, int slice, int outcome, double arrival_s, float radio_s,
    float gpu_s, float mbit, float efficiency, bint offloaded,
) noexcept nogil:
    recorder.records[checked(recorder.count, recorder.capacity)] = JobRecord(
        arrival_s, radio_s, gpu_s, mbit, efficiency, recorder.episode, cell, slice, outcome,
        offloaded)
    recorder.count += 1
