# Index checks for the flat state, which Cython's own bounds checks cannot see.
from libc.stdio cimport fprintf, stderr
from libc.stdlib cimport abort

cdef extern from *:
    const bint RANSIM_CHECKED  # set by setup.py


cdef inline Py_ssize_t checked(Py_ssize_t index, Py_ssize_t length) noexcept nogil:
    if RANSIM_CHECKED and not 0 <= index < length:
        fprintf(stderr, "ransim_fast: index %zd is outside 0..%zd\n", index, length - 1)
        abort()
    return index
