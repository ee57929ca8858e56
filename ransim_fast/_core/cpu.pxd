# A function that returns `tuned_void` is compiled twice, with all that it calls inlined: for any
# x86-64, and for AVX2. The loader picks one. Both give the same bits, as nothing is fused.
cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !RANSIM_CHECKED
    #define RANSIM_TUNED __attribute__((flatten, target_clones("default", "avx2")))
    #else
    #define RANSIM_TUNED
    #endif
    """
    ctypedef void tuned_void "RANSIM_TUNED void"
