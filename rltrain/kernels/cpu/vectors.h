// The widest vector of floats that the CPU has, and the few things that plain C++ cannot say about one. The headers
// of intrinsics are not used, because reading them takes as long as compiling a whole small agent.
#include <stdint.h>
#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline))
#define UNROLLED _Pragma("GCC unroll 16")
#define ROLLED _Pragma("GCC unroll 1")

#if defined(__AVX512F__)
constexpr int LANES = 16, REGISTERS = 32;
#define EACH_LANE(f) \
    f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif defined(__AVX__)
constexpr int LANES = 8, REGISTERS = 16;
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif defined(__aarch64__)
constexpr int LANES = 4, REGISTERS = 32;
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#else
constexpr int LANES = 4, REGISTERS = 16;
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Integers __attribute__((vector_size(4 * LANES)));

#ifdef __clang__
#define SHUFFLE(a, b, lane) __builtin_shufflevector(a, b, EACH_LANE(lane))
#else
#define SHUFFLE(a, b, lane) __builtin_shuffle(a, b, Integers{EACH_LANE(lane)})
#endif

constexpr int least(int a, int b) { return a < b ? a : b; }
constexpr int groups(int count, int size) { return (count + size - 1) / size; }

// Tensors may start at any float. A packed struct says so in a way that no compiler forgets, as clang 14 does with a
// typedef's alignment.
struct __attribute__((packed, may_alias)) Unaligned { Vector value; };
INLINE Vector load(const float* from) { return ((const Unaligned*)from)->value; }
INLINE void store(float* to, Vector value) { ((Unaligned*)to)->value = value; }

// Otherwise g++ reads the vector from memory again for each use, and loads become the limit.
INLINE Vector in_register(Vector x) {
#ifdef __SSE__
    asm("" : "+v"(x));
#endif
    return x;
}

// Only the first COUNT lanes touch memory. The others are read as zeros.
template <int COUNT> INLINE Vector load_first(const float* from) {
    if constexpr (COUNT == LANES) return load(from);
#ifdef __AVX512F__
    return __builtin_ia32_loadups512_mask(from, Vector{}, (1 << COUNT) - 1);
#else
#define LANE(l) (l < COUNT ? from[l] : 0)
    return Vector{EACH_LANE(LANE)};
#undef LANE
#endif
}

template <int COUNT> INLINE void store_first(float* to, Vector value) {
    if constexpr (COUNT == LANES) return store(to, value);
#ifdef __AVX512F__
    __builtin_ia32_storeups512_mask(to, value, (1 << COUNT) - 1);
#else
    __builtin_memcpy(to, &value, 4 * COUNT);
#endif
}

// Vector number x of a row of COUNT floats.
template <int COUNT> INLINE Vector load_part(const float* row, int x) {
    if constexpr (COUNT % LANES) if (x == COUNT / LANES) return load_first<COUNT % LANES>(row + x * LANES);
    return load(row + x * LANES);
}

template <int COUNT> INLINE void store_part(float* row, int x, Vector value) {
    if constexpr (COUNT % LANES) if (x == COUNT / LANES) return store_first<COUNT % LANES>(row + x * LANES, value);
    store(row + x * LANES, value);
}

// A bit for each lane that is not zero. A NaN is not zero.
INLINE uint64_t nonzero_lanes(Vector x) {
#if defined(__AVX512F__)
    constexpr int UNEQUAL_OR_NAN = 4, USUAL_ROUNDING = 4;
    return uint16_t(__builtin_ia32_cmpps512_mask(x, Vector{}, UNEQUAL_OR_NAN, -1, USUAL_ROUNDING));
#elif defined(__AVX__)
    return __builtin_ia32_movmskps256((Vector)(x != 0));
#elif defined(__SSE__)
    return __builtin_ia32_movmskps((Vector)(x != 0));
#else
    const Integers bits = (Integers)(x != 0) & Integers{1, 2, 4, 8};
    return bits[0] + bits[1] + bits[2] + bits[3];
#endif
}

// Swaps every second group of SIZE lanes in a with the group before it in b.
template <int SIZE> INLINE void exchange(Vector& a, Vector& b) {
#define LOW(l) (l & SIZE ? LANES + l - SIZE : l)
#define HIGH(l) (l & SIZE ? LANES + l : l + SIZE)
    const Vector low = SHUFFLE(a, b, LOW);
    b = SHUFFLE(a, b, HIGH);
    a = low;
#undef LOW
#undef HIGH
}

template <int SIZE = LANES / 2> INLINE void transpose(Vector* square) {
    UNROLLED for (int x = 0; x < LANES; x++) if (!(x & SIZE)) exchange<SIZE>(square[x], square[x | SIZE]);
    if constexpr (SIZE > 1) transpose<SIZE / 2>(square);
}

// Lane l of the result is the sum of the lanes of square[l].
template <int SIZE = LANES / 2> INLINE Vector sum_each(Vector* square) {
    UNROLLED for (int x = 0; x < SIZE; x++) {
        exchange<SIZE>(square[x], square[x + SIZE]);
        square[x] += square[x + SIZE];
    }
    if constexpr (SIZE > 1) return sum_each<SIZE / 2>(square);
    return square[0];
}
