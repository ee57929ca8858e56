# A function that returns `tuned_void` is compiled for any x86-64, for AVX2 and for AVX-512, with
# all that it calls inlined, but for others of its kind. The loader picks one of the three. All
# give the same bits, as nothing is fused.
cdef extern from *:
    """
    #if !defined(__x86_64__) || !defined(__GLIBC__) || defined(__clang__) || RANSIM_CHECKED
    #define RANSIM_TUNED
    #elif __GNUC__ < 12
    #define RANSIM_TUNED __attribute__((flatten, target_clones("default", "avx2")))
    #else
    #define RANSIM_TUNED __attribute__((flatten, target_clones("default", "avx2", "arch=x86-64-v4")))
    #endif
    """
    ctypedef void tuned_void "RANSIM_TUNED void"
    bint likely(bint condition) nogil  # Cython's own hint to the compiler
