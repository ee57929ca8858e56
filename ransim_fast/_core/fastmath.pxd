# Branch-free log2 and exp2, good to about 3e-6, which the compiler can inline and vectorise.
from libc.stdint cimport int32_t

cdef union FloatBits:
    float value
    int32_t bits


cdef inline float lower(float a, float b) noexcept nogil:
    return a if a < b else b


cdef inline float higher(float a, float b) noexcept nogil:
    return a if a > b else b


cdef inline float only_if(bint condition, float value) noexcept nogil:
    """Or else 0, with no branch."""
    cdef FloatBits masked
    masked.value = value
    masked.bits &= -<int32_t>condition
    return masked.value


cdef inline float fast_log2(float x) noexcept nogil:
    """For x > 0: split off the exponent, then sum the atanh series on [0.71, 1.41)."""
    cdef FloatBits mantissa
    mantissa.value = x
    cdef int32_t exponent = (mantissa.bits - 0x3F3504F3) >> 23
    mantissa.bits -= exponent * (1 << 23)
    cdef float t = (mantissa.value - <float>1) / (mantissa.value + <float>1)
    cdef float t2 = t * t
    return <float>exponent + t * (<float>2.8853901 + t2 * (<float>0.9617967 + t2 * <float>0.5770780))


cdef inline float fast_exp2(float x) noexcept nogil:
    """Saturates at 2^-60 and 2^60, so that products of results stay normal numbers."""
    x = lower(higher(x, -60), 60)
    cdef int32_t whole = <int32_t>(x + <float>64.5) - 64
    cdef float f = (x - <float>whole) * <float>0.69314718
    cdef FloatBits scale
    scale.bits = (whole + 127) << 23
    cdef float tail = <float>(1.0 / 6) + f * (<float>(1.0 / 24) + f * <float>(1.0 / 120))
    return scale.value * (<float>1 + f * (<float>1 + f * (<float>0.5 + f * tail)))


cdef inline float fast_exp(float x) noexcept nogil:
    return fast_exp2(x * <float>1.44269504)


cdef inline float from_db(float db) noexcept nogil:
    return fast_exp2(db * <float>0.33219281)


cdef inline float either(bint condition, float chosen, float other) noexcept nogil:
    return only_if(condition, chosen) + only_if(not condition, other)


cdef inline float nearest(float x) noexcept nogil:
    """The whole number nearest to x, for |x| below 2^22."""
    return (x + <float>12582912) - <float>12582912


cdef inline float fast_sin_pi(float x) noexcept nogil:
    """sin(πx), but for its sign."""
    cdef float t = (x - nearest(x)) * <float>3.14159265, t2 = t * t
    cdef float tail = <float>(1.0 / 120) + t2 * (<float>(-1.0 / 5040) + t2 * <float>(1.0 / 362880))
    return t * (<float>1 + t2 * (<float>(-1.0 / 6) + t2 * tail))


cdef inline float fast_angle_deg(float x, float y) noexcept nogil:
    """Between (x, y) and the x axis, from 0 to 180, within 0.001 (Abramowitz and Stegun, 4.4.47)."""
    cdef float along = higher(x, -x), across = higher(y, -y)
    cdef float t = lower(along, across) / higher(higher(along, across), 1e-20), t2 = t * t
    cdef float tail = <float>0.1801410 + t2 * (<float>-0.0851330 + t2 * <float>0.0208351)
    cdef float angle = <float>57.29578 * t * (<float>0.9998660 + t2 * (<float>-0.3302995 + t2 * tail))
    angle = either(across > along, <float>90 - angle, angle)
    return either(x < 0, <float>180 - angle, angle)
