// Matrices whose shapes and strides are constants, and copying blocks of them into the order that a product reads.

// The size and stride of each axis that a matrix's rows, or its columns, run over, from the outermost. Several axes
// describe the patches of an image where they lie.
template <int... NUMBERS> struct Axes;

template <int LENGTH, int STEP> struct Axes<LENGTH, STEP> {
    static constexpr int SIZE = LENGTH, STRIDE = STEP, INNER = LENGTH;  // STRIDE and INNER are the last axis's.
    static constexpr bool EVEN = true;
    INLINE long at(long i) { return i * STEP; }
};

template <int LENGTH, int STEP, int NEXT, int... REST> struct Axes<LENGTH, STEP, NEXT, REST...> {
    using Rest = Axes<NEXT, REST...>;
    static constexpr int SIZE = LENGTH * Rest::SIZE, STRIDE = Rest::STRIDE, INNER = Rest::INNER;
    static constexpr bool EVEN = false;
    INLINE long at(unsigned i) { return long(i / Rest::SIZE) * STEP + Rest::at(i % Rest::SIZE); }
};

// Whether each run of `length` elements that starts at a multiple of `length` is contiguous.
template <class Line> constexpr bool has_runs(int length) {
    return Line::STRIDE == 1 && (Line::EVEN || Line::INNER % length == 0);
}

// Element (i, j) is at Rows::at(i) + Columns::at(j).
template <class R, class C, bool STARTS_CACHE_LINE> struct Matrix {
    static constexpr bool ALIGNED = STARTS_CACHE_LINE && R::STRIDE % LANES == 0;
    using Rows = R;
    using Columns = C;
};

// The rows and columns of a result that one thread works out.
struct Share { int first_row, last_row, first_column, last_column; };

// to[i * to_stride + j] = from[j * from_stride + i]
APART void turn(const float* from, long from_stride, float* to, long to_stride, int rows, int columns) {
    if (rows < LANES || columns < LANES) {
        for (int i = 0; i < rows; i++)
            _Pragma("GCC unroll 4") for (int j = 0; j < columns; j++) to[i * to_stride + j] = from[j * from_stride + i];
        return;
    }
    for (int next_j = 0; next_j < columns; next_j += LANES)
        for (int next_i = 0; next_i < rows; next_i += LANES) {
            const int i = least(next_i, rows - LANES), j = least(next_j, columns - LANES);  // The last ones overlap.
            Vector square[LANES];
            const float* source = from + j * from_stride + i;
            UNROLLED for (int x = 0; x < LANES; x++) square[x] = load(source + x * from_stride);
            transpose(square);
            float* target = to + i * to_stride + j;
            UNROLLED for (int x = 0; x < LANES; x++) store(target + x * to_stride, square[x]);
        }
}

// Copies `rows` by COUNT elements, from (i, j) on, into rows of STRIDE floats. The last vector of each is filled up
// with zeros. j is a multiple of LANES.
template <class M, int COUNT, int STRIDE>
APART void pack(const float* from, int i, int j, int rows, float* __restrict to) {
    using Rows = typename M::Rows;
    using Columns = typename M::Columns;
    constexpr int VECTORS = groups(COUNT, LANES);
    constexpr int RUN = has_runs<Columns>(LANES) ? LANES : has_runs<Columns>(8) ? 8 : has_runs<Columns>(4) ? 4 : 1;
    if constexpr (RUN < LANES && COUNT % LANES)
        for (int y = 0; y < rows; y++) store(to + y * STRIDE + (VECTORS - 1) * LANES, Vector{});
    if constexpr (RUN == 1 && Rows::EVEN && Columns::EVEN && Rows::STRIDE == 1) {
        turn(from + i + Columns::at(j), Columns::STRIDE, to, STRIDE, rows, COUNT);
    } else {
        constexpr int RUNS = groups(COUNT, RUN);
        long starts[RUNS];
        for (int x = 0; x < RUNS; x++) starts[x] = Columns::at(j + x * RUN);
        for (int y = 0; y < rows; y++, to += STRIDE) {
            const float* row = from + Rows::at(i + y);
            if constexpr (RUN == LANES) {
                UNROLLED for (int x = 0; x < RUNS; x++) {
                    const float* part = row + (Columns::EVEN ? j + x * LANES : starts[x]);
                    store(to + x * LANES, x < COUNT / LANES ? load(part) : load_first<COUNT % LANES>(part));
                }
            } else {
                _Pragma("GCC unroll 8") for (int x = 0; x < RUNS; x++)
                    __builtin_memcpy(to + x * RUN, row + starts[x], 4 * RUN);
            }
        }
    }
}

// The vectors in each strip of columns: as many as `most`, or a few less if the strips then come out even.
constexpr int strip_vectors(int columns, int most) {
    const int vectors = groups(columns, LANES);
    return groups(vectors, groups(vectors, most));
}
