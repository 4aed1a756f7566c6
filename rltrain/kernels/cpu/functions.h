// The functions that formulas.py calls. Those for floats have no branch and call no library, so that the compiler can
// run them on whole vectors. Each is within a few rounding errors of torch's, and passes a NaN on.
#include <stdint.h>
#define INLINE static inline __attribute__((always_inline))

template <class T> INLINE T max_(T a, T b) { return (a > b) | (a != a) ? a : b; }
template <class T> INLINE T min_(T a, T b) { return (a < b) | (a != a) ? a : b; }
INLINE float within(float x, float low, float high) { return x = x < low ? low : x, x > high ? high : x; }
INLINE int32_t bits_of(float x) { int32_t bits; __builtin_memcpy(&bits, &x, 4); return bits; }
INLINE float from_bits(int32_t bits) { float x; __builtin_memcpy(&x, &bits, 4); return x; }

// The lowest power's coefficient comes first.
INLINE float polynomial(float, double last) { return last; }
template <class... Rest> INLINE float polynomial(float x, double first, Rest... rest) {
    return float(first) + x * polynomial(x, rest...);
}

INLINE float sqrt_(float x) { return __builtin_sqrtf(x); }
INLINE float floor_(float x) { return __builtin_floorf(x); }

// Taylor's series, for |x| up to ln(2) / 2.
INLINE float small_expm1(float x) {
    return x * polynomial(x, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040);
}

// exp(x) = 2^n exp(x - n ln 2). The power goes on in two halves, so that the result can overflow and underflow.
INLINE float exp_(float x) {
    constexpr float ROUNDER = 3 << 22, LN2_HIGH = 355. / 512, LN2_LOW = 0.6931471805599453 - 355. / 512;
    x = within(x, -105, 89);
    const float shifted = x * 1.4426950409f + ROUNDER, whole = shifted - ROUNDER;
    const uint32_t n = bits_of(shifted) - bits_of(ROUNDER) + 2 * 127;
    const float rest = 1 + small_expm1(x - whole * LN2_HIGH - whole * LN2_LOW);
    return rest * from_bits(n >> 1 << 23) * from_bits((n - (n >> 1)) << 23);
}

// log(2^n m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m between the square roots of 1/2 and 2.
INLINE float log_(float x) {
    const bool tiny = x < 0x1p-100f;
    const int32_t bits = bits_of(tiny ? x * 0x1p32f : x) & 0x7fffffff, n = (bits - bits_of(0.70710678f)) >> 23;
    const float m = from_bits(bits - n * (1 << 23)), s = (m - 1) / (m + 1);
    const float usual = (n - (tiny ? 32.0f : 0.0f)) * 0.69314718f + s * polynomial(s * s, 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9);
    const float special = x == 0 ? -__builtin_inff() : x < 0 ? __builtin_nanf("") : x;
    return (x > 0) & (x < __builtin_inff()) ? usual : special;
}

INLINE float expm1_(float x) { return __builtin_fabsf(x) < 0.34f ? small_expm1(x) : exp_(x) - 1; }
INLINE float log1p_(float x) { return log_(1 + x) + (x < 1 ? (x - ((1 + x) - 1)) / (1 + x) : 0); }
INLINE float sigmoid_(float x) { return 1 / (1 + exp_(-x)); }

// Lambert's continued fraction x / (1 + x^2 / (3 + x^2 / (5 + ...))) to its 13th term, multiplied out.
INLINE float tanh_(float x) {
    x = within(x, -8.5f, 8.5f);
    const float p = polynomial(x * x, 1, 0.146666667, 0.0052173913, 6.6252588e-05, 3.22868363e-07, 5.17970635e-10, 1.26488556e-13);
    const float q = polynomial(x * x, 1, 0.48, 0.031884058, 0.00066252588, 5.23046747e-06, 1.51938053e-08, 1.15104586e-11);
    return within(x * p / q, -1, 1);
}

// Abramowitz and Stegun (1964), formula 7.1.26.
INLINE float erf_(float x) {
    const float t = 1 / (1 + 0.3275911f * __builtin_fabsf(x));
    const float series = t * polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
    return __builtin_copysignf(1 - series * exp_(-x * x), x);
}

// What is left of a reduction once each of sixteen lanes has its own result.
#define FOLD(lanes, combine)                                                              \
    _Pragma("omp simd") for (int l = 0; l < 8; l++) lanes[l] = combine(lanes[l], lanes[l + 8]); \
    _Pragma("omp simd") for (int l = 0; l < 4; l++) lanes[l] = combine(lanes[l], lanes[l + 4]); \
    lanes[0] = combine(combine(lanes[0], lanes[2]), combine(lanes[1], lanes[3]));
template <class T> INLINE T sum_(T a, T b) { return a + b; }

struct Matrix { float* at; const int* rows; const int* columns; int row_run, column_run; };  // As in products.cpp.
using Multiply = void (*)(Matrix, Matrix, Matrix, int, int, int, bool);
