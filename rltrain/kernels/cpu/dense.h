// Matrix products for small networks and for convolutions. BLAS spends much of a small call on choosing a method and
// on copying, and it cannot read an image's patches in place. The columns of each result c are contiguous.

constexpr int PANEL_FLOATS = 6144;  // Three quarters of the usual nearest cache.

// With all three read first, nothing comes between the two operations. So if the CPU can fuse them, every product does.
INLINE Vector add_term(Vector sum, float factor, Vector row) { return sum + factor * row; }

// HEIGHT rows by COUNT columns of c, summed in registers. `steps` has the offsets of a's columns, if they are uneven.
template <int HEIGHT, int COUNT, int B_STRIDE, class A, class CRows>
INLINE void tile(const float* a, const int* steps, const float* b, float* c, int i, int depth, bool add) {
    constexpr int WIDTH = groups(COUNT, LANES);
    Vector sums[HEIGHT][WIDTH];
    const float* rows[HEIGHT];
    float* results[HEIGHT];
    UNROLLED for (int y = 0; y < HEIGHT; y++) {
        rows[y] = a + A::Rows::at(i + long(y));
        results[y] = c + CRows::at(i + long(y));
        UNROLLED for (int x = 0; x < WIDTH; x++) sums[y][x] = Vector{};
    }
    if (add)
        UNROLLED for (int y = 0; y < HEIGHT; y++)
            UNROLLED for (int x = 0; x < WIDTH; x++) sums[y][x] = load_part<COUNT>(results[y], x);
    ROLLED for (long k = 0; k < depth; k++) {
        const long step = A::Columns::EVEN ? k * A::Columns::STRIDE : steps[k];
        Vector row[WIDTH];
        UNROLLED for (int x = 0; x < WIDTH; x++) row[x] = in_register(load(b + k * B_STRIDE + x * LANES));
        UNROLLED for (int y = 0; y < HEIGHT; y++) {
            const float factor = rows[y][step];
            UNROLLED for (int x = 0; x < WIDTH; x++) sums[y][x] = add_term(sums[y][x], factor, row[x]);
        }
    }
    UNROLLED for (int y = 0; y < HEIGHT; y++)
        UNROLLED for (int x = 0; x < WIDTH; x++) store_part<COUNT>(results[y], x, sums[y][x]);
}

// Enough sums to keep the multipliers busy, and no more, since compile time grows with them.
constexpr int tile_height(int rows, int vectors) {
    return least(rows, REGISTERS == 16 && vectors == 2 ? 6 : vectors <= 2 ? 8 : 4);
}

// Adds `depth` terms, from term k on, to COUNT columns of c, from column j on.
template <int COUNT, int HEIGHT, int DEPTH, class A, class B, class CRows>
APART void dense_strip(const float* a, const float* b, float* c, int first_row, int last_row, int j, int k) {
    constexpr int M = A::Rows::SIZE, K = A::Columns::SIZE, WIDTH = groups(COUNT, LANES) * LANES;
    constexpr bool IN_PLACE = B::Rows::EVEN && B::Columns::EVEN && B::Columns::STRIDE == 1 && COUNT == WIDTH &&
                              (M <= 16 || (B::ALIGNED && B::Rows::STRIDE <= PANEL_FLOATS / DEPTH));
    constexpr int B_STRIDE = IN_PLACE ? B::Rows::STRIDE : WIDTH;
    const int depth = K % DEPTH ? least(K - k, DEPTH) : DEPTH;
    alignas(64) float panel[IN_PLACE ? 1 : DEPTH * WIDTH];
    if constexpr (!IN_PLACE) pack<B, COUNT, WIDTH>(b, k, j, depth, panel);
    b = IN_PLACE ? b + B::Rows::at(k) + j : panel;
    int steps[DEPTH];
    if constexpr (A::Columns::EVEN) a += A::Columns::at(k);
    else for (int x = 0; x < depth; x++) steps[x] = A::Columns::at(k + x);
    const bool add = K > DEPTH && k;
    int i = first_row;
    for (; i + HEIGHT <= last_row; i += HEIGHT)
        tile<HEIGHT, COUNT, B_STRIDE, A, CRows>(a, steps, b, c + j, i, depth, add);
    if constexpr (M % HEIGHT)
        if (i < last_row) tile<M % HEIGHT, COUNT, B_STRIDE, A, CRows>(a, steps, b, c + j, i, depth, add);
}

// Thread number `share` of SHARES gets whole tiles: rows if there are enough of them, and otherwise columns.
template <int SHARES, int M, int N, int HEIGHT, int WIDTH> INLINE Share share_of(int share) {
    constexpr bool BY_ROWS = M >= N || N < SHARES * WIDTH;
    constexpr int TOTAL = BY_ROWS ? M : N, GRAIN = BY_ROWS ? HEIGHT : WIDTH, GRAINS = groups(TOTAL, GRAIN);
    if constexpr (SHARES == 1) return {0, M, 0, N};
    const int first = least(GRAINS * share / SHARES * GRAIN, TOTAL);
    const int last = least(GRAINS * (share + 1) / SHARES * GRAIN, TOTAL);
    return BY_ROWS ? Share{first, last, 0, N} : Share{0, M, first, last};
}

// The sizes of the blocks that a dense product works in.
template <class A, class B> struct Blocks {
    static constexpr int M = A::Rows::SIZE, K = A::Columns::SIZE, N = B::Columns::SIZE;
    static constexpr int VECTORS = strip_vectors(N, REGISTERS == 16 && M > 2 ? 2 : 4), WIDTH = VECTORS * LANES;
    static constexpr int HEIGHT = tile_height(M, VECTORS);
    // The panel of b stays in the nearest cache. A transposed a takes a cache line for each term, and must fit too.
    static constexpr int DEEPEST = A::Columns::STRIDE == 1 ? least(256, PANEL_FLOATS / WIDTH) : 64;
    static constexpr int DEPTH = K <= DEEPEST ? K : groups(groups(K, groups(K, DEEPEST)), LANES) * LANES;
    // A tall product goes in blocks, so that its rows of a and c are still in the cache for the next panel.
    static constexpr int ROWS = N > WIDTH || K > DEPTH ? 384 / HEIGHT * HEIGHT : M;
};

template <class A, class B, class CRows>
INLINE void dense_share(const float* a, const float* b, float* c, Share share) {
    using S = Blocks<A, B>;
    for (int i = share.first_row; i < share.last_row; i += S::ROWS) {
        const int last = least(i + S::ROWS, share.last_row);
        ROLLED for (int k = 0; k < S::K; k += S::DEPTH) {
            int j = share.first_column;
            if constexpr (S::N >= S::WIDTH)
                ROLLED for (; j + S::WIDTH <= share.last_column; j += S::WIDTH)
                    dense_strip<S::WIDTH, S::HEIGHT, S::DEPTH, A, B, CRows>(a, b, c, i, last, j, k);
            if constexpr (S::N % S::WIDTH)
                if (j < share.last_column)
                    dense_strip<S::N % S::WIDTH, S::HEIGHT, S::DEPTH, A, B, CRows>(a, b, c, i, last, j, k);
        }
    }
}

// c = a b, with vectors along the rows of c. Each element adds its terms in their order, whatever the blocks are.
template <int SHARES, class A, class B, class CRows>
INLINE void by_panels(const float* a, const float* b, float* c, int share) {
    using S = Blocks<A, B>;
    dense_share<A, B, CRows>(a, b, c, share_of<SHARES, S::M, S::N, S::HEIGHT, S::WIDTH>(share));
}

// COUNT neighbouring elements in each row of c.
template <int COUNT, class A, class B, class CRows> INLINE void dots(const float* a, const float* b, float* c) {
    constexpr int K = A::Columns::SIZE, WHOLE = K / LANES * LANES;
    ROLLED for (int i = 0; i < A::Rows::SIZE; i++) {
        const float* row = a + A::Rows::at(i);
        Vector sums[LANES];
        UNROLLED for (int x = 0; x < LANES; x++) sums[x] = Vector{};
        ROLLED for (long k = 0; k < WHOLE; k += LANES)
            UNROLLED for (int x = 0; x < COUNT; x++) sums[x] += load(row + k) * load(b + B::Columns::at(x) + k);
        if constexpr (K % LANES)
            UNROLLED for (int x = 0; x < COUNT; x++)
                sums[x] += load_first<K % LANES>(row + WHOLE) * load_first<K % LANES>(b + B::Columns::at(x) + WHOLE);
        store_first<COUNT>(c + CRows::at(i), sum_each(sums));
    }
}

// c = a b, where the rows of a and the columns of b are contiguous. It copies nothing, which suits a few rows of a.
template <int SHARES, class A, class B, class CRows>
INLINE void by_dots(const float* a, const float* b, float* c, int share) {
    constexpr int N = B::Columns::SIZE, WHOLE = N / LANES;
    if constexpr (WHOLE > 0)
        ROLLED for (int j = WHOLE * share / SHARES * LANES; j < WHOLE * (share + 1) / SHARES * LANES; j += LANES)
            dots<LANES, A, B, CRows>(a, b + B::Columns::at(j), c + j);
    if constexpr (N % LANES)
        if (share == 0) dots<N % LANES, A, B, CRows>(a, b + B::Columns::at(WHOLE * LANES), c + WHOLE * LANES);
}
