/* The matrix product, as tasks.
 *
 * The weights are cut into panels of a few outputs each, so that a task reads one stretch of
 * memory from start to end. A panel is [inputs][LANES] words, each with output j in its low half
 * and j + LANES in its high half. The rows that they multiply are first arranged in groups, whose
 * sums fit in the registers. A group is [chunks of inputs][rows][CHUNK] floats.
 */
#pragma once
#include "vectors.h"

#define PANEL (2 * LANES)                  /* outputs */
#define CHUNK 16                           /* inputs; the last chunk is padded with zeros */
#define TALLEST (REGISTERS == 32 ? 12 : 6) /* rows in a group; each takes two registers */
#define BLOCK 8    /* groups that stay in the cache while the weights stream past */
#define AHEAD 4096 /* bytes of weights that are on their way from memory */

typedef struct {
    const uint16_t *weights; /* bfloat16 */
    const float *bias;
    count inputs, outputs;
} Matrix;

/* What becomes of x · matrix. A gated matrix has LANES gates and then their LANES values in each
 * panel, and its y is silu(gate) × value, arranged for the next product. */
enum Use { STORED, ADDED, GATED };

/* `x` is arranged in groups of `height` rows. */
typedef struct {
    const Matrix *matrix;
    float *x, *y;
    count rows, height;
    enum Use use;
} Product;

INLINE count padded(count inputs) { return CEILING(inputs, CHUNK) * CHUNK; }

/* The groups are about equally tall. `x` needs room for `arranged_size` floats. */
static Product product_of(const Matrix *m, count rows, float *x, float *y, enum Use use) {
    return (Product){m, x, y, rows, CEILING(rows, CEILING(rows, TALLEST)), use};
}

static count arranged_size(count rows, count inputs) { return (rows + TALLEST) * padded(inputs); }

/* Where a row's inputs from `k` on go, among arranged rows of `inputs` padded ones. */
INLINE floats *place_of(float *x, int height, count inputs, int row, count k) {
    int within = row % height;
    return (floats *)(x + (row - within) * inputs + (k / CHUNK * height + within) * CHUNK + k % CHUNK);
}

static void arrange(const Product *p, count row, const float *x) {
    count inputs = p->matrix->inputs;
    for (count k = 0; k < padded(inputs); k += LANES)
        *place_of(p->x, p->height, padded(inputs), row, k) = load(x + k, inputs - k, 0);
}

/* Write one row's outputs of one panel. */
INLINE void put(const Product *p, count row, count panel, const floats sums[2]) {
    const Matrix *m = p->matrix;
    if (p->use == GATED) {
        floats gate = sums[0], value = sums[1];
        if (m->bias) {
            gate += ((const floats *)m->bias)[2 * panel];
            value += ((const floats *)m->bias)[2 * panel + 1];
        }
        *place_of(p->y, p->height, m->outputs / 2, row, panel * LANES) =
            gate / (1 + exponential(-gate)) * value;
        return;
    }
    for (int half = 0; half < 2; half++) {
        count first = panel * PANEL + half * LANES, left = m->outputs - first;
        float *y = p->y + row * m->outputs + first;
        floats sum = sums[half];
        if (m->bias) sum += load(m->bias + first, left, 0);
        if (p->use == ADDED) sum += load(y, left, 0);
        store(y, left, sum);
    }
}

/* The group that starts at the row `top`. Meanwhile it fetches the weights from `ahead` on. */
INLINE void multiply_group(const int rows, const Product *p, count top, count panel,
                           const char *ahead, count stride) {
    const count inputs = padded(p->matrix->inputs), skip = (p->height - 1) * CHUNK;
    const words *w = (const words *)p->matrix->weights + panel * inputs, *end = w + inputs;
    const float *x = p->x + top * inputs;
    floats low[TALLEST], high[TALLEST];
    UNROLLED for (int r = 0; r < rows; r++) low[r] = high[r] = filled(0);
    for (; w < end; x += skip) {
        _Pragma("GCC unroll 1") /* unrolled, a full group spills out of the registers */
        for (const words *last = w + CHUNK; w < last; w++, x++, ahead += stride) {
            __builtin_prefetch(ahead);
            floats first = (floats)(*w << 16), second = (floats)(*w & 0xffff0000u);
            UNROLLED for (int r = 0; r < rows; r++) {
                low[r] += first * x[r * CHUNK];
                high[r] += second * x[r * CHUNK];
            }
        }
    }
    floats sums[TALLEST][2];
    UNROLLED for (int r = 0; r < rows; r++) sums[r][0] = low[r], sums[r][1] = high[r];
    _Pragma("GCC unroll 1") for (int r = 0; r < rows; r++) put(p, top + r, panel, sums[r]);
}

static count blocks_of(const Product *p) { return CEILING(p->rows, p->height * BLOCK); }

static count product_tasks(const Product *p) {
    return blocks_of(p) * CEILING(p->matrix->outputs, PANEL);
}

/* One block of groups, by one panel. */
static void multiply(const Product *p, count task) {
    const count panels = CEILING(p->matrix->outputs, PANEL), panel = task % panels;
    const count groups = CEILING(p->rows, p->height), blocks = blocks_of(p), block = task / panels;
    const count first = block * groups / blocks, parts = (block + 1) * groups / blocks - first;
    const count bytes = padded(p->matrix->inputs) * sizeof(words);
    const char *weights = (const char *)p->matrix->weights + panel * bytes;
    for (count part = 0; part < parts; part++) {
        /* Several groups take turns to fetch the next panel, so that the memory is never idle. */
        const char *ahead = weights + (parts == 1 ? AHEAD : bytes + part * bytes / parts);
        count top = (first + part) * p->height, stride = CEILING(4 * LANES, parts);
        switch (MIN(p->height, p->rows - top)) {
#define ROWS(n) case n: multiply_group(n, p, top, panel, ahead, stride); break;
            ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6)
#if TALLEST > 6
            ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
#endif
        }
    }
}
