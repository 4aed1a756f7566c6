// A matrix product that skips the zeros of a, such as a ReLU's outputs and their gradients. It adds the other terms in
// the dense product's order, and so gives the same bits.

constexpr int MASK_BITS = 64;
constexpr int SPARSE_ROWS = 256;
constexpr int SPARSE_VECTORS = LANES == 4 ? REGISTERS / 2 : 8;

// Up to MASK_BITS contiguous terms of one row of a, with a bit for each that is not zero, and the row of c.
struct Terms { const float* a; float* c; uint64_t mask; };

// Each row of c adds one row of the panel for each bit of its mask.
template <int COUNT> APART void sparse_strip(const Terms* rows, int count, const float* panel, int j, bool add) {
    constexpr int WIDTH = groups(COUNT, LANES);
    for (const Terms* row = rows; row < rows + count; row++) {
        float* c = row->c + j;
        const float* a = row->a;
        Vector sums[WIDTH];
        UNROLLED for (int x = 0; x < WIDTH; x++) sums[x] = Vector{};
        if (add) UNROLLED for (int x = 0; x < WIDTH; x++) sums[x] = load_part<COUNT>(c, x);
        for (uint64_t mask = row->mask; mask; mask &= mask - 1) {
            const uint64_t k = __builtin_ctzll(mask);
            const float* b = panel + k * (WIDTH * LANES);
            asm("" : "+r"(b));  // One register for the address is faster than two.
            UNROLLED for (int x = 0; x < WIDTH; x++) sums[x] = add_term(sums[x], a[k], load(b + x * LANES));
        }
        UNROLLED for (int x = 0; x < WIDTH; x++) store_part<COUNT>(c, x, sums[x]);
    }
}

// Zero times an infinity or a NaN is a NaN, which skipping would hide. This may also refuse huge finite numbers.
template <int WIDTH> APART bool is_finite(const float* panel, int rows) {
    Vector sums[WIDTH] = {};
    for (int k = 0; k < rows; k++)
        UNROLLED for (int x = 0; x < WIDTH; x++) sums[x] += load(panel + (k * WIDTH + x) * LANES);
    UNROLLED for (int x = 1; x < WIDTH; x++) sums[0] += sums[x];
    return !nonzero_lanes(sums[0] * 0);
}

// Fills in the masks. Rows that have nothing to add are left out, unless they are still to be set to zero.
template <int DEPTH> APART int find_masks(Terms* rows, int count, bool add) {
    constexpr int VECTORS = groups(DEPTH, LANES);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        uint64_t mask = 0;
        UNROLLED for (int x = 0; x < VECTORS; x++) mask |= nonzero_lanes(load_part<DEPTH>(rows[i].a, x)) << x * LANES;
        rows[kept] = {rows[i].a, rows[i].c, mask};
        kept += mask || !add;
    }
    return kept;
}

// The share of a's elements that are not zero, judged by a few vectors from all over it.
template <class Outer, class Inner> APART float density(const float* a) {
    constexpr int SAMPLES = 512 / LANES, ACROSS = Inner::SIZE / LANES;
    int found = 0;
    ROLLED for (unsigned n = 0; n < SAMPLES; n++) {
        const unsigned scattered = (n * 2654435769u >> 16) * uint64_t(Outer::SIZE) >> 16;
        const float* sample = a + Outer::at(scattered) + Inner::at(uint64_t(n) * ACROSS / SAMPLES * LANES);
        found += __builtin_popcountll(nonzero_lanes(load(sample)));
    }
    return found / 512.0f;
}

template <int COUNT, class B>
INLINE bool add_strip(const Terms* rows, int count, const float* b, int j, int k, int depth) {
    constexpr int WIDTH = groups(COUNT, LANES);
    alignas(64) float panel[MASK_BITS * WIDTH * LANES];
    pack<B, COUNT, WIDTH * LANES>(b, k, j, depth, panel);
    if (!is_finite<WIDTH>(panel, depth)) return false;
    sparse_strip<COUNT>(rows, count, panel, j, k);
    return true;
}

// Gives false, with c unfinished, if b is not finite.
template <int WIDTH, class A, class B, class CRows>
APART bool sparse_share(const float* a, const float* b, float* c, Share share) {
    constexpr int K = A::Columns::SIZE, N = B::Columns::SIZE;
    // 96 terms are better cut in halves than into 64 and 32, which would need two versions of the code.
    constexpr int DEPTH = K % 48 == 0 && K % 64 && A::Columns::EVEN ? 48 : least(K, MASK_BITS);
    constexpr bool IN_PLACE = has_runs<typename A::Columns>(DEPTH);
    alignas(64) float copy[IN_PLACE ? 1 : SPARSE_ROWS * MASK_BITS];
    Terms rows[SPARSE_ROWS];
    ROLLED for (int i = share.first_row; i < share.last_row; i += SPARSE_ROWS)
        ROLLED for (int k = 0; k < K; k += DEPTH) {
            const bool whole = K % DEPTH == 0 || k + DEPTH <= K;
            const int depth = whole ? DEPTH : K % DEPTH;
            int count = least(share.last_row - i, SPARSE_ROWS);
            if constexpr (!IN_PLACE) {
                if (whole) pack<A, DEPTH, MASK_BITS>(a, i, k, count, copy);
                else if constexpr (K % DEPTH) pack<A, K % DEPTH, MASK_BITS>(a, i, k, count, copy);
            }
            ROLLED for (int y = 0; y < count; y++) {
                rows[y].a = IN_PLACE ? a + A::Rows::at(i + y) + A::Columns::at(k) : copy + y * MASK_BITS;
                rows[y].c = c + CRows::at(i + y);
            }
            if (whole) count = find_masks<DEPTH>(rows, count, k);
            else if constexpr (K % DEPTH) count = find_masks<K % DEPTH>(rows, count, k);
            int j = share.first_column;
            if constexpr (N >= WIDTH)
                ROLLED for (; j + WIDTH <= share.last_column; j += WIDTH)
                    if (!add_strip<WIDTH, B>(rows, count, b, j, k, depth)) return false;
            if constexpr (N % WIDTH)
                if (j < share.last_column && !add_strip<N % WIDTH, B>(rows, count, b, j, k, depth)) return false;
        }
    return true;
}

constexpr int common_multiple(int a, int b) {
    int multiple = a;
    while (multiple % b) multiple += a;
    return multiple;
}

// c = a b as in by_panels, which takes over where a has too few zeros for skipping to pay.
template <int SHARES, class A, class B, class CRows>
INLINE void by_skipping(const float* a, const float* b, float* c, int number) {
    using S = Blocks<A, B>;
    using Rows = typename A::Rows;
    using Columns = typename A::Columns;
    constexpr int VECTORS = strip_vectors(S::N, SPARSE_VECTORS), WIDTH = VECTORS * LANES;
    // Each term waits for the one before, so a narrow strip gains only from many zeros. Small vectors gain less,
    // because skipping loads one for each multiplication.
    constexpr float MOST_DENSITY = (LANES == 16 ? 0.1f : LANES == 8 ? 0.08f : 0.06f) * least(VECTORS, 8);
    const Share share = share_of<SHARES, S::M, S::N, S::HEIGHT, common_multiple(WIDTH, S::WIDTH)>(number);
    float found = 1;
    if constexpr (has_runs<Columns>(LANES) && S::K >= LANES) found = density<Rows, Columns>(a);
    else if constexpr (has_runs<Rows>(LANES) && S::M >= LANES) found = density<Columns, Rows>(a);
    if (found > MOST_DENSITY || !sparse_share<WIDTH, A, B, CRows>(a, b, c, share))
        dense_share<A, B, CRows>(a, b, c, share);
}
