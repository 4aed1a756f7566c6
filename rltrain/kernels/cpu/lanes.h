// What loops.py writes its loops with: vectors of any type of number, all with as many lanes as a vector of floats.
// A bool takes an int32_t lane, and is 0 or 1.

template <class T> struct Widened { typedef T type __attribute__((vector_size(LANES * sizeof(T)))); };
template <class T> using Lanes = typename Widened<T>::type;

template <class T> INLINE Lanes<T> all(T x) { return x - Lanes<T>{}; }  // Adding would turn -0 into 0.

template <class T, class V> INLINE Lanes<T> as(V x) {
    if constexpr (sizeof(V) < sizeof(Integers))
        return __builtin_convertvector(__builtin_convertvector(x, Integers), Lanes<T>);
    else return __builtin_convertvector(x, Lanes<T>);
}

#ifdef __AVX2__
// g++ would widen an image's bytes one by one.
template <class T> INLINE Lanes<T> as(Lanes<uint8_t> bytes) {
    Integers wide;
    asm("vpmovzxbd %1, %0" : "=v"(wide) : "m"(bytes));
    return as<T>(wide);
}
#endif

template <class V> INLINE Integers truth(V x) { return as<int32_t>(x != 0) & 1; }

template <class V> INLINE V choose(Integers condition, V yes, V no) {
    if constexpr (sizeof(V) == sizeof(Integers)) return condition != 0 ? yes : no;
    else return __builtin_convertvector(condition, decltype(yes == no)) != 0 ? yes : no;
}

// The last vector along an axis may not be `whole`. Then only its first REST lanes touch memory.
template <int REST, long STRIDE, class T> INLINE Lanes<T> read(const T* from, bool whole) {
    Lanes<T> x = {};
    if (REST == 0 || whole) {
#define LANE(l) from[l * STRIDE]
        if constexpr (STRIDE == 1) __builtin_memcpy(&x, from, sizeof x);
        else x = Lanes<T>{EACH_LANE(LANE)};
#undef LANE
    } else {
#define LANE(l) (l < REST ? from[l * STRIDE] : T())
        x = Lanes<T>{EACH_LANE(LANE)};
#undef LANE
    }
    return x;
}

template <int REST, long STRIDE, class T> INLINE void write(T* to, Lanes<T> x, bool whole) {
    if constexpr (STRIDE != 1) {
        T numbers[LANES];
        __builtin_memcpy(numbers, &x, sizeof x);
        const int count = REST == 0 || whole ? LANES : REST;
        _Pragma("GCC unroll 4") for (int l = 0; l < count; l++) to[l * STRIDE] = numbers[l];
    } else if (REST == 0 || whole) {
        __builtin_memcpy(to, &x, sizeof x);
    } else {
        __builtin_memcpy(to, &x, REST * sizeof(T));
    }
}

// The same for contiguous floats, which are nearly all of the work.
template <int REST> INLINE Vector read_floats(const float* from, bool whole) {
    if constexpr (REST == 0) return load(from);
#ifdef __AVX512F__
    else return __builtin_ia32_loadups512_mask(from, Vector{}, whole ? -1 : (1 << REST) - 1);
#else
    else return whole ? load(from) : load_first<REST>(from);
#endif
}

template <int REST> INLINE void write_floats(float* to, Vector x, bool whole) {
    if constexpr (REST == 0) store(to, x);
#ifdef __AVX512F__
    else __builtin_ia32_storeups512_mask(to, x, whole ? -1 : (1 << REST) - 1);
#else
    else whole ? store(to, x) : store_first<REST>(to, x);
#endif
}

// With `filler` in the lanes that lie past the end of the axis.
template <int REST, class V> INLINE V padded(V x, V filler, bool whole) {
#define LANE(l) l
    if constexpr (REST == 0) return x;
    else return choose(Integers{EACH_LANE(LANE)} < (whole ? LANES : REST), x, filler);
#undef LANE
}

// One instruction for each of these, where the CPU has one. No compiler finds it from plain C++ on vectors.
#if defined(__AVX__)
#define UNARY(avx, sse, neon, plain) Vector y; asm(avx " %1, %0" : "=v"(y) : "v"(x)); return y
#define BINARY(x86, neon, plain) Vector y; asm("v" x86 " %2, %1, %0" : "=v"(y) : "v"(a), "v"(x)); return y
#elif defined(__SSE4_1__)
#define UNARY(avx, sse, neon, plain) Vector y; asm(sse " %1, %0" : "=x"(y) : "x"(x)); return y
#define BINARY(x86, neon, plain) asm(x86 " %1, %0" : "+x"(a) : "x"(x)); return a
#elif defined(__aarch64__)
#define UNARY(avx, sse, neon, plain) Vector y; asm(neon " %0.4s, %1.4s" : "=w"(y) : "w"(x)); return y
#define BINARY(x86, neon, plain) Vector y; asm(neon " %0.4s, %1.4s, %2.4s" : "=w"(y) : "w"(a), "w"(x)); return y
#else
#define UNARY(avx, sse, neon, plain) return Vector{plain(x[0]), plain(x[1]), plain(x[2]), plain(x[3])}
#define BINARY(x86, neon, plain) return plain
#endif
#ifdef __AVX512F__
#define ROUND_DOWN "vrndscaleps $9,"
#else
#define ROUND_DOWN "vroundps $9,"
#endif

#ifdef __AVX512F__
// An estimate and one of Newton's steps. The exact instruction would keep the divider busy for most of an Adam step.
INLINE Vector sqrt_(Vector x) {
    Vector inverse;
    asm("vrsqrt14ps %1, %0" : "=v"(inverse) : "v"(x));
    const Vector rough = x * inverse, root = rough + 0.5f * rough * (1 - rough * inverse);
    return (x == 0) | (x == __builtin_inff()) ? x : root;
}
#else
INLINE Vector sqrt_(Vector x) { UNARY("vsqrtps", "sqrtps", "fsqrt", __builtin_sqrtf); }
#endif
INLINE Vector floor_(Vector x) { UNARY(ROUND_DOWN, "roundps $9,", "frintm", __builtin_floorf); }

// These two pass on a NaN in x, but need not pass on one in a.
INLINE Vector at_least(Vector a, Vector x) { BINARY("maxps", "fmax", a > x ? a : x); }
INLINE Vector at_most(Vector a, Vector x) { BINARY("minps", "fmin", a < x ? a : x); }

template <class V> INLINE V sum_(V a, V b) { return a + b; }
template <class V> INLINE V max_(V a, V b) { return (a > b) | (a != a) ? a : b; }
template <class V> INLINE V min_(V a, V b) { return (a < b) | (a != a) ? a : b; }
INLINE Vector max_(Vector a, Vector b) { return b != b ? b : at_least(b, a); }
INLINE Vector min_(Vector a, Vector b) { return b != b ? b : at_most(b, a); }

// Combines all lanes into the first.
template <class V, V combine(V, V), int SIZE = LANES / 2> INLINE V fold(V x) {
#define LANE(l) (l ^ SIZE)
#ifdef __clang__
    x = combine(x, SHUFFLE(x, x, LANE));
#else
    x = combine(x, __builtin_shuffle(x, decltype(x == x){EACH_LANE(LANE)}));
#endif
#undef LANE
    if constexpr (SIZE > 1) return fold<V, combine, SIZE / 2>(x);
    return x;
}
