// The functions that formulas.py calls, on whole vectors and with no library. Each is within a few rounding errors of
// torch's, and passes a NaN on.

typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
constexpr uint32_t SIGN = 1u << 31;

INLINE Vector within(Vector x, float low, float high) { return at_most(all(high), at_least(all(low), x)); }
INLINE Vector magnitude(Vector x) { return (Vector)((Bits)x & ~SIGN); }

// Taylor's series, for |x| up to ln(2) / 2.
INLINE Vector small_expm1(Vector x) {
    const Vector rest = 1.f / 24 + x * (1.f / 120 + x * (1.f / 720 + x * (1.f / 5040)));
    return x * (1 + x * (1.f / 2 + x * (1.f / 6 + x * rest)));
}

// exp(x) = 2^n exp(x - n ln 2)
INLINE Vector exp_(Vector x) {
    constexpr float ROUNDER = 3 << 22, LN2_HIGH = 355. / 512, LN2_LOW = 0.6931471805599453 - 355. / 512;
    x = within(x, -105, 89);
    const Vector shifted = x * 1.4426950409f + ROUNDER, whole = shifted - ROUNDER;
    Vector rest = 1 + small_expm1(x - whole * LN2_HIGH - whole * LN2_LOW);
#ifdef __AVX512F__
    asm("vscalefps %1, %0, %0" : "+v"(rest) : "v"(whole));
    return rest;
#else
    // The power goes on in two halves, so that the result can overflow and underflow.
    const Bits n = (Bits)shifted - (Bits)all(ROUNDER) + 2 * 127;
    return rest * (Vector)(n >> 1 << 23) * (Vector)((n - (n >> 1)) << 23);
#endif
}

// log(2^n m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m between the square roots of 1/2 and 2.
INLINE Vector log_(Vector x) {
    const Integers bits = (Integers)magnitude(x < 0x1p-100f ? x * 0x1p32f : x);
    const Integers n = (bits - (Integers)all(0.70710678f)) >> 23;
    const Vector m = (Vector)((Bits)bits - ((Bits)n << 23)), s = (m - 1) / (m + 1), t = s * s;
    const Vector power = x < 0x1p-100f ? as<float>(n) - 32 : as<float>(n);
    const Vector usual = power * 0.69314718f + s * (2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7 + t * (2.f / 9)))));
    const Vector finite = x < __builtin_inff() ? usual : x;
    return x > 0 ? finite : x == 0 ? all(-__builtin_inff()) : all(__builtin_nanf(""));
}

INLINE Vector expm1_(Vector x) { return magnitude(x) < 0.34f ? small_expm1(x) : exp_(x) - 1; }
INLINE Vector log1p_(Vector x) { return log_(1 + x) + (x < 1 ? (x - ((1 + x) - 1)) / (1 + x) : Vector{}); }
INLINE Vector sigmoid_(Vector x) { return 1 / (1 + exp_(-x)); }

// The ratio of two polynomials of this degree with the least relative error up to 8.5, which is 1.3e-8. From 9 on
// it is over 1, so a saturated tanh is exactly 1 and has no gradient.
INLINE Vector tanh_(Vector x) {
    x = within(x, -9.5f, 9.5f);
    const Vector t = x * x;
    const Vector p = 1 + t * (0.134158598f + t * (0.003537079f + t * (2.12993918e-05f + t * 1.43330345e-08f)));
    const Vector q = 1 + t * (0.467491861f + t * (0.0260344928f + t * (0.000335377312f + t * 8.17189242e-07f)));
    return within(x * p / q, -1, 1);
}

// Abramowitz and Stegun (1964), formula 7.1.26.
INLINE Vector erf_(Vector x) {
    const Vector t = 1 / (1 + 0.3275911f * magnitude(x));
    const Vector rest = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
    const Vector series = t * (0.254829592f + t * (-0.284496736f + t * rest));
    return (Vector)((Bits)magnitude(1 - series * exp_(-x * x)) | ((Bits)x & SIGN));
}
