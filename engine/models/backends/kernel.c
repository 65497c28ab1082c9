/* One pass of a Llama-style model on the CPU: bfloat16 weights, float32 arithmetic.
 *
 * A pass over a few nodes is bound by reading the weights, so each is read once, in order, and
 * nothing else waits on Python. Every sum is taken in one fixed order: a node's logits are the
 * same bits whatever else is in the pass and however many threads run it.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#define TILE 12 /* rows multiplied at once; each takes two of the vector registers */
#elif defined(__AVX__)
#define LANES 8
#define TILE 6
#elif defined(__aarch64__)
#define LANES 4
#define TILE 12
#else
#define LANES 4
#define TILE 6
#endif
#define PANEL (2 * LANES)
#define LINE (16 / LANES) /* vectors in a cache line */
#define BLOCK (8 * TILE) /* rows that stay in the cache while the weights stream past */
#define HEADS 4          /* query heads that attend at once */
#define STRETCH 64       /* keys that they take at once */
#define AHEAD 12         /* keys that are on their way from memory */
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int64_t count;

/* [panels][inputs] words. A word holds output j in its low half and j + LANES in its high half. */
typedef struct {
    const words *weights;
    const float *bias;
    count inputs, outputs;
} Matrix;

typedef struct {
    const float *attention_norm, *head_norm, *mlp_norm;
    Matrix qkv, out, gate_up, down;
    count window; /* 0: the whole path */
} Layer;

typedef struct {
    float *cache;        /* its tree's [layers][key heads, then value heads][capacity][size] */
    const int32_t *path; /* the slots from the root to this node */
    count capacity, depth;
} Node;

typedef struct {
    const Layer *layers;
    const Node *nodes;
    const float *turn; /* [nodes][size / 2] cosine and sine */
    float *x;          /* [nodes][hidden]: the embeddings in, the last layer's output out */
    float **states;    /* for each layer: where to copy its input, or null */
    float *narrow, *wide, *tiles; /* scratch */
    const float *beside, *beside_norm; /* EAGLE: [nodes][hidden] that attention reads too, or null */
    count layer_count, node_count, heads, kv_heads, size, threads;
    double eps;
} Pass;

count lanes(void) { return LANES; }

INLINE void accumulate(const int rows, floats sum[][2], words w, const float *x) {
    floats low = (floats)(w << 16), high = (floats)(w & 0xffff0000u);
#pragma GCC unroll 12
    for (int r = 0; r < rows; r++) {
        sum[r][0] += low * x[r];
        sum[r][1] += high * x[r];
    }
}

/* y (+)= x · panel, for `rows` rows of x laid out as [inputs][rows]. */
INLINE void tile(const int rows, const Matrix *m, count panel, const float *x, float *y, int add,
                 const char *ahead, count stride) {
    const words *w = m->weights + panel * m->inputs;
    floats sum[TILE][2] = {0};
    count k = 0;
    if (TILE == 6 && rows == TILE) { /* unrolled, a full tile spills out of 16 registers */
#pragma GCC unroll 1
        for (; k < m->inputs; k++, ahead += stride) {
            __builtin_prefetch(ahead, 0, 2);
            accumulate(rows, sum, w[k], x + k * rows);
        }
    }
    for (; k + LINE <= m->inputs; k += LINE, ahead += LINE * stride) {
        __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 4
        for (int j = 0; j < LINE; j++) accumulate(rows, sum, w[k + j], x + (k + j) * rows);
    }
    for (; k < m->inputs; k++) accumulate(rows, sum, w[k], x + k * rows);
    float result[TILE][PANEL];
#pragma GCC unroll 12
    for (int r = 0; r < rows; r++) {
        *(floats *)result[r] = sum[r][0];
        *(floats *)(result[r] + LANES) = sum[r][1];
    }
    count first = panel * PANEL, width = MIN(PANEL, m->outputs - first);
    for (int r = 0; r < rows; r++) {
        float *to = y + r * m->outputs + first;
        if (m->bias) for (count j = 0; j < width; j++) result[r][j] += m->bias[first + j];
        if (add) for (count j = 0; j < width; j++) result[r][j] += to[j];
        for (count j = 0; j < width; j++) to[j] = result[r][j];
    }
}

/* y (+)= x · m, shared among the threads of the enclosing parallel region. */
static void multiply(const Matrix *m, const float *x, count rows, float *y, int add, float *tiles) {
    count inputs = m->inputs, panels = (m->outputs + PANEL - 1) / PANEL;
    for (; rows > 0; rows -= BLOCK, x += BLOCK * inputs, y += BLOCK * m->outputs) {
        count block = MIN(rows, BLOCK), parts = (block + TILE - 1) / TILE;
        if (block > 1) {
#pragma omp for schedule(static)
            for (count part = 0; part < parts; part++) {
                count top = part * block / parts, height = (part + 1) * block / parts - top;
                for (count r = 0; r < height; r++)
                    for (count k = 0; k < inputs; k++)
                        tiles[top * inputs + k * height + r] = x[(top + r) * inputs + k];
            }
        }
#pragma omp for schedule(static)
        for (count panel = 0; panel < panels; panel++) {
            /* The parts take turns to fetch the next panel, so that memory is never idle. */
            const char *next = (const char *)(m->weights + (panel + 1) * inputs);
            count stride = (sizeof(words) + parts - 1) / parts;
            if (parts == 1) next = (const char *)(m->weights + panel * inputs) + 4096;
            for (count part = 0; part < parts; part++) {
                count top = part * block / parts, height = (part + 1) * block / parts - top;
                const float *from = block > 1 ? tiles + top * inputs : x;
                const char *ahead = next + part * stride * inputs;
                switch (height) {
#define ROWS(n) case n: tile(n, m, panel, from, y + top * m->outputs, add, ahead, stride); break;
                    ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6)
#if TILE > 6
                    ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
#endif
                }
            }
        }
    }
}

typedef float four __attribute__((vector_size(16), aligned(4), may_alias));

/* The products of a and b, added up into four partial sums. */
INLINE four partial_dot(const float *a, const float *b, count size) {
    floats sum = {0};
    count i = 0;
    for (; i + LANES <= size; i += LANES) sum += *(const floats *)(a + i) * *(const floats *)(b + i);
#define FOUR(v, j) (four){v[j], v[j + 1], v[j + 2], v[j + 3]}
#if LANES == 16
#define EIGHT(v, j) (eight){v[j], v[j + 1], v[j + 2], v[j + 3], v[j + 4], v[j + 5], v[j + 6], v[j + 7]}
    typedef float eight __attribute__((vector_size(32)));
    eight half = EIGHT(sum, 0) + EIGHT(sum, 8);
    four folded = FOUR(half, 0) + FOUR(half, 4);
#elif LANES == 8
    four folded = FOUR(sum, 0) + FOUR(sum, 4);
#else
    four folded = sum;
#endif
    for (; i < size; i++) folded[0] += a[i] * b[i];
    return folded;
}

/* e^x = 2^n e^r with |r| ≤ ln 2 / 2, by Taylor's series. Unlike expf, it vectorises. */
INLINE float exponential(float x) {
    x = x < -87.0f ? -87.0f : x > 87.0f ? 87.0f : x;
    int32_t n = (int32_t)(x * 1.44269504f + 127.5f) - 127, bits = (n + 127) << 23;
    float r = x - n * 0.693359375f + n * 2.12194440e-4f, scale;
    memcpy(&scale, &bits, sizeof scale);
    float tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    return scale * (1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * tail))));
}

static void norm(const float *x, const float *weight, count size, float eps, float *y) {
    four sums = partial_dot(x, x, size);
    float scale = 1 / sqrtf((sums[0] + sums[1] + sums[2] + sums[3]) / size + eps);
    for (count i = 0; i < size; i++) y[i] = x[i] * scale * weight[i];
}

INLINE float *cached(const Pass *p, const Node *node, count layer, count head) {
    return node->cache + (layer * 2 * p->kv_heads + head) * node->capacity * p->size;
}

/* Rotate one node's queries and keys, and put its keys and values in its slot. */
static void place(const Pass *p, count layer, count n, float *qkv) {
    const Node *node = p->nodes + n;
    const float *head_norm = p->layers[layer].head_norm, *turn = p->turn + n * p->size;
    count size = p->size;
    for (count h = 0; h < p->heads + p->kv_heads; h++) {
        float *v = qkv + h * size;
        if (head_norm) norm(v, head_norm + h * size, size, p->eps, v);
        for (count i = 0; i < size; i += 2) {
            float a = v[i], b = v[i + 1];
            v[i] = a * turn[i] - b * turn[i + 1];
            v[i + 1] = a * turn[i + 1] + b * turn[i];
        }
    }
    for (count h = 0; h < 2 * p->kv_heads; h++)
        memcpy(cached(p, node, layer, h) + node->path[node->depth] * size,
               qkv + (p->heads + h) * size, size * sizeof(float));
}

/* softmax(q · keys / √size) · values over the node's own path, for `heads` query heads that
 * share their keys. The path is taken a stretch at a time, rescaling as the maximum rises. */
INLINE void attend(const count size, const int heads, const Pass *p, count layer, const Node *node,
                   count group, const float *q, float *y) {
    const float *keys = cached(p, node, layer, group);
    const float *values = cached(p, node, layer, p->kv_heads + group);
    count window = p->layers[layer].window, end = node->depth + 1;
    float best[HEADS], total[HEADS] = {0}, scale = 1 / sqrtf(size);
    for (int h = 0; h < heads; h++) best[h] = -INFINITY;
    memset(y, 0, heads * size * sizeof(float));
    for (count start = window && window < end ? end - window : 0; start < end; start += STRETCH) {
        const int32_t *slots = node->path + start;
        count length = MIN(STRETCH, end - start);
        float sums[HEADS][STRETCH][4], scores[HEADS][STRETCH], shrink[HEADS];
        for (count t = 0; t < length; t++) {
            count soon = node->path[MIN(start + t + AHEAD, end - 1)];
            for (count i = 0; i < size; i += 16) {
                __builtin_prefetch(keys + soon * size + i);
                __builtin_prefetch(values + slots[t] * size + i, 0, 2);
            }
            for (int h = 0; h < heads; h++)
                *(four *)sums[h][t] = partial_dot(q + h * size, keys + slots[t] * size, size);
        }
        for (int h = 0; h < heads; h++) {
            float top = best[h], mass = 0;
#pragma omp simd reduction(max : top)
            for (count t = 0; t < length; t++) {
                scores[h][t] = (sums[h][t][0] + sums[h][t][1] + sums[h][t][2] + sums[h][t][3]) * scale;
                top = scores[h][t] > top ? scores[h][t] : top;
            }
#pragma omp simd reduction(+ : mass)
            for (count t = 0; t < length; t++) mass += scores[h][t] = exponential(scores[h][t] - top);
            shrink[h] = exponential(best[h] - top);
            total[h] = total[h] * shrink[h] + mass;
            best[h] = top;
        }
        count i = 0;
        for (; i + 2 * LANES <= size; i += 2 * LANES) {
            floats mixed[HEADS][2];
            for (int h = 0; h < heads; h++)
                for (int j = 0; j < 2; j++) mixed[h][j] = ((floats *)(y + h * size + i))[j] * shrink[h];
            for (count t = 0; t < length; t++) {
                const floats *v = (const floats *)(values + slots[t] * size + i);
                for (int h = 0; h < heads; h++)
                    for (int j = 0; j < 2; j++) mixed[h][j] += v[j] * scores[h][t];
            }
            for (int h = 0; h < heads; h++)
                for (int j = 0; j < 2; j++) ((floats *)(y + h * size + i))[j] = mixed[h][j];
        }
        for (; i < size; i++)
            for (int h = 0; h < heads; h++) {
                float mixed = y[h * size + i] * shrink[h];
                for (count t = 0; t < length; t++) mixed += values[slots[t] * size + i] * scores[h][t];
                y[h * size + i] = mixed;
            }
    }
    for (int h = 0; h < heads; h++)
        for (count i = 0; i < size; i++) y[h * size + i] /= total[h];
}

/* Constant sizes let the compiler keep the heads in registers. */
static void attend_group(const Pass *p, count layer, const Node *node, count group, const float *q,
                         float *y) {
    count size = p->size;
    for (count left = p->heads / p->kv_heads; left > 0; left -= HEADS) {
        switch (MIN(left, HEADS)) {
#define ATTEND(size, n) attend(size, n, p, layer, node, group, q, y)
#define GROUP(n) case n: size == 64 ? ATTEND(64, n) : ATTEND(size, n); break;
            GROUP(1) GROUP(2) GROUP(3) GROUP(4)
        }
        q += HEADS * size;
        y += HEADS * size;
    }
}

static void run_layer(const Pass *p, count index) {
    const Layer *layer = p->layers + index;
    count nodes = p->node_count, hidden = layer->down.outputs, inner = layer->down.inputs;
    count width = layer->qkv.outputs, size = p->size;

#pragma omp for schedule(static)
    for (count n = 0; n < nodes; n++) {
        const float *x = p->x + n * hidden;
        if (p->states[index]) memcpy(p->states[index] + n * hidden, x, hidden * sizeof(float));
        float *input = p->narrow + n * layer->qkv.inputs;
        if (p->beside) norm(p->beside + n * hidden, p->beside_norm, hidden, p->eps, input);
        norm(x, layer->attention_norm, hidden, p->eps, p->beside ? input + hidden : input);
    }
    multiply(&layer->qkv, p->narrow, nodes, p->wide, 0, p->tiles);
#pragma omp for schedule(static)
    for (count n = 0; n < nodes; n++) place(p, index, n, p->wide + n * width);
#pragma omp for schedule(static) collapse(2)
    for (count group = 0; group < p->kv_heads; group++)
        for (count n = 0; n < nodes; n++) {
            count first = group * (p->heads / p->kv_heads) * size;
            attend_group(p, index, p->nodes + n, group, p->wide + n * width + first,
                         p->narrow + n * p->heads * size + first);
        }
    multiply(&layer->out, p->narrow, nodes, p->x, 1, p->tiles);

#pragma omp for schedule(static)
    for (count n = 0; n < nodes; n++)
        norm(p->x + n * hidden, layer->mlp_norm, hidden, p->eps, p->narrow + n * hidden);
    multiply(&layer->gate_up, p->narrow, nodes, p->wide, 0, p->tiles);
#pragma omp for schedule(static)
    for (count n = 0; n < nodes; n++) {
        const float *gate = p->wide + n * 2 * inner, *up = gate + inner;
        float *restrict y = p->narrow + n * inner;
        for (count i = 0; i < inner; i++) y[i] = gate[i] / (1 + exponential(-gate[i])) * up[i];
    }
    multiply(&layer->down, p->narrow, nodes, p->x, 1, p->tiles);
}

void forward(const Pass *p) {
#pragma omp parallel num_threads(p->threads)
    for (count index = 0; index < p->layer_count; index++) run_layer(p, index);
}

void linear(const Matrix *m, const float *x, count rows, float *y, float *tiles, count threads) {
#pragma omp parallel num_threads(threads)
    multiply(m, x, rows, y, 0, tiles);
}
