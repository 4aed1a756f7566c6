// Matrix products for small networks and for convolutions. BLAS spends much of a small call on choosing a method and
// on copying, and it cannot read an image's patches in place. products.py says how each function here is called.
#include <cstring>

#if defined(__AVX512F__)
constexpr int LANES = 16, WIDEST = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, WIDEST = 2;
#else
constexpr int LANES = 4, WIDEST = 2;
#endif
constexpr int TALLEST = 6;  // A tile's sums, TALLEST by WIDEST vectors, stay in registers.
constexpr int DEPTH = 128;  // A panel with this many rows stays in the nearest caches.

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Four __attribute__((vector_size(16), aligned(4), may_alias));

// Element (i, j) is at[rows[i] + columns[j]], which covers a transposed matrix and an image's patches alike.
struct Matrix {
    float* at;
    const int* rows;
    const int* columns;
    int row_run, column_run;  // Each aligned run of this many offsets is contiguous.
    Matrix from(int i, int j) const { return {at, rows + i, columns + j, row_run, column_run}; }
};

static int least(int a, int b) { return a < b ? a : b; }

// HEIGHT rows of a, times a panel. If c's columns are not `whole` vectors, it writes them one by one.
template <int HEIGHT, int WIDTH>
static void tile(const Matrix& a, const Vector* panel, int depth, const Matrix& c, int columns, bool whole, bool add) {
    Vector sums[HEIGHT][WIDTH] = {};
    const float* rows[HEIGHT];
    for (int i = 0; i < HEIGHT; i++) rows[i] = a.at + a.rows[i];
    for (int k = 0; k < depth; k++)
#pragma GCC unroll 6
        for (int i = 0; i < HEIGHT; i++)
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; j++) sums[i][j] += rows[i][a.columns[k]] * panel[k * WIDTH + j];
    float spilled[HEIGHT][WIDTH * LANES];
#pragma GCC unroll 6
    for (int i = 0; i < HEIGHT; i++)
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; j++) {
            Vector* out = (Vector*)(whole ? c.at + c.rows[i] + c.columns[j * LANES] : spilled[i] + j * LANES);
            *out = whole && add ? *out + sums[i][j] : sums[i][j];
        }
    for (int i = 0; i < HEIGHT && !whole; i++) {
        float* out = c.at + c.rows[i];
        if (c.column_run >= WIDEST * LANES) {
            out += c.columns[0];
#pragma omp simd
            for (int j = 0; j < columns; j++) out[j] = add ? out[j] + spilled[i][j] : spilled[i][j];
        } else {
            for (int j = 0; j < columns; j++) out[c.columns[j]] = (add ? out[c.columns[j]] : 0) + spilled[i][j];
        }
    }
}

static inline void transpose(const Four& p, const Four& q, const Four& r, const Four& s, float* to, int width) {
    const Four t = {p[0], q[0], p[1], q[1]}, u = {p[2], q[2], p[3], q[3]};
    const Four v = {r[0], s[0], r[1], s[1]}, w = {r[2], s[2], r[3], s[3]};
    *(Four*)to = Four{t[0], t[1], v[0], v[1]};
    *(Four*)(to + width) = Four{t[2], t[3], v[2], v[3]};
    *(Four*)(to + 2 * width) = Four{u[0], u[1], w[0], w[1]};
    *(Four*)(to + 3 * width) = Four{u[2], u[3], w[2], w[3]};
}

// Copies `depth` by `columns` elements of b into a panel whose rows have `width` floats, padded with zeros.
static void pack(Matrix b, int depth, int columns, float* panel, int width) {
    if (columns < width) std::memset(panel, 0, sizeof(float) * depth * width);
    int done = columns / LANES * LANES;
    if (done && b.column_run >= LANES) {
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < done; j += LANES)
                *(Vector*)(panel + k * width + j) = *(Vector*)(b.at + b.rows[k] + b.columns[j]);
    } else {
        done = b.row_run >= 4 && depth % 4 == 0 ? columns / 4 * 4 : 0;
        for (int j = 0; j < done; j += 4) {
            const float *p = b.at + b.columns[j], *q = b.at + b.columns[j + 1];
            const float *r = b.at + b.columns[j + 2], *s = b.at + b.columns[j + 3];
            for (int k = 0; k < depth; k += 4) {
                const int row = b.rows[k];
                float* to = panel + k * width + j;
                transpose(*(Four*)(p + row), *(Four*)(q + row), *(Four*)(r + row), *(Four*)(s + row), to, width);
            }
        }
    }
    for (int j = done; j < columns; j++) {
        const float* column = b.at + b.columns[j];
        for (int k = 0; k < depth; k++) panel[k * width + j] = column[b.rows[k]];
    }
}

template <int WIDTH>
static void strip(Matrix a, Matrix b, Matrix c, int m, int columns, int depth, bool add) {
    alignas(64) float panel[DEPTH * WIDTH * LANES];
    pack(b, depth, columns, panel, WIDTH * LANES);
    const bool whole = columns == WIDTH * LANES && c.column_run >= LANES;
    for (int i = 0, height; i < m; i += height) {
        height = m - i >= TALLEST ? TALLEST : m - i >= 4 ? 4 : 1;
        const auto fitting = height == TALLEST ? tile<TALLEST, WIDTH> : height == 4 ? tile<4, WIDTH> : tile<1, WIDTH>;
        fitting(a.from(i, 0), (Vector*)panel, depth, c.from(i, 0), columns, whole, add);
    }
}

// c = a b, or c += a b, with vectors along the rows of c.
extern "C" void by_panels(Matrix a, Matrix b, Matrix c, int m, int n, int k, bool add) {
    constexpr decltype(&strip<1>) strips[] = {strip<1>, strip<2>, strip<WIDEST == 4 ? 3 : 1>, strip<WIDEST>};
    // A tall product goes in blocks, so that its rows of a and c are still in the cache for the next panel.
    const int block = n > WIDEST * LANES || k > DEPTH ? 64 * TALLEST : m;
    for (int i = 0; i < m; i += block)
        for (int first = 0; first < k; first += DEPTH)
            for (int j = 0; j < n; j += WIDEST * LANES) {
                const int columns = least(n - j, WIDEST * LANES);
                strips[(columns - 1) / LANES](a.from(i, first), b.from(first, j), c.from(i, j), least(m - i, block),
                                              columns, least(k - first, DEPTH), add || first);
            }
}

static inline Four fold(const Vector whole) {
    Four parts[4] = {};
    std::memcpy(parts, &whole, sizeof(whole));
    return (parts[0] + parts[2]) + (parts[1] + parts[3]);
}

template <int HEIGHT, int WIDTH>
static inline void dots(Matrix a, Matrix b, Matrix c, int depth) {
    Vector sums[HEIGHT][WIDTH] = {};
    const float *rows[HEIGHT], *columns[WIDTH];
    for (int i = 0; i < HEIGHT; i++) rows[i] = a.at + a.rows[i];
    for (int j = 0; j < WIDTH; j++) columns[j] = b.at + b.columns[j];
    const int done = depth / LANES * LANES;
    for (int k = 0; k < done; k += LANES)
#pragma GCC unroll 4
        for (int i = 0; i < HEIGHT; i++)
#pragma GCC unroll 4
            for (int j = 0; j < WIDTH; j++) sums[i][j] += *(Vector*)(rows[i] + k) * *(Vector*)(columns[j] + k);
#pragma GCC unroll 4
    for (int i = 0; i < HEIGHT; i++) {
        Four folded[4] = {}, turned[4];  // Turned on their side, four sums finish together.
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; j++) folded[j] = fold(sums[i][j]);
        transpose(folded[0], folded[1], folded[2], folded[3], (float*)turned, 4);
        Four totals = (turned[0] + turned[2]) + (turned[1] + turned[3]);
        for (int k = done; k < depth; k++)
            for (int j = 0; j < WIDTH; j++) totals[j] += rows[i][k] * columns[j][k];
#pragma GCC unroll 4
        for (int j = 0; j < WIDTH; j++) c.at[c.rows[i] + c.columns[j]] = totals[j];
    }
}

// c = a b, where the rows of a and the columns of b are contiguous. It copies nothing, which suits a flat product.
extern "C" void by_dots(Matrix a, Matrix b, Matrix c, int m, int n, int k, bool) {
    for (int j = 0, width; j < n; j += width) {
        width = n - j >= 4 ? 4 : 1;
        int i = 0;
        for (; width == 4 && i + WIDEST <= m; i += WIDEST) dots<WIDEST, 4>(a.from(i, 0), b.from(0, j), c.from(i, j), k);
        for (; width == 4 && i < m; i++) dots<1, 4>(a.from(i, 0), b.from(0, j), c.from(i, j), k);
        for (; i < m; i++) dots<1, 1>(a.from(i, 0), b.from(0, j), c.from(i, j), k);
    }
}
