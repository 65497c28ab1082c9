/* softmax(q · keys / √size) · values over each node's own path, as in FlashAttention.
 *
 * A path is taken a stretch at a time, and the result is rescaled as the maximum rises. Stretches
 * start at fixed depths, so a node's sums do not depend on the nodes beside it. A stretch's keys
 * are transposed once, and serve every node of the task whose path holds them.
 */
#pragma once
#include "vectors.h"

#define STRETCH 64                      /* keys */
#define HEADS (REGISTERS == 32 ? 4 : 3) /* query heads that attend at once */
#define WIDE 4                          /* vectors of sums for each of them */
#define MOST_NODES 32                   /* in a task */

typedef struct {
    float *cache;        /* its tree's [layers][key heads, then value heads][capacity][size] */
    const int32_t *path; /* the slots from the root to this node */
    count capacity, depth;
} Node;

/* A few query heads that share their keys, of a few nodes. */
typedef struct {
    const Node *nodes;
    const float *queries; /* a node's are `query_stride` after the last node's */
    float *y;
    count node_count, query_stride, y_stride, heads, size;
    count keys, values; /* places among the heads of all layers in the cache */
    count window;       /* 0: the whole path */
} Attention;

/* What a head has gathered, besides its row of y. The lanes of `total` are still to be added. */
typedef struct {
    floats best, total;
} Running;

INLINE float *cached(const Node *node, count head, count size) {
    return node->cache + head * node->capacity * size;
}

/* Write LANES keys into the columns from `to` on, of a [size][STRETCH] matrix. */
static void transpose_keys(const float *keys, const int32_t *slots, count size, float *to) {
    count i = 0;
    for (; i + LANES <= size; i += LANES) {
        floats square[LANES];
        UNROLLED for (int t = 0; t < LANES; t++)
            square[t] = *(const floats *)(keys + slots[t] * size + i);
        transpose(square);
        UNROLLED for (int j = 0; j < LANES; j++) *(floats *)(to + (i + j) * STRETCH) = square[j];
    }
    for (; i < size; i++)
        for (int t = 0; t < LANES; t++) to[i * STRETCH + t] = keys[slots[t] * size + i];
}

/* y = y × shrink + weights · values, for `wide` vectors of each head's row. */
INLINE void mix(const int heads, const int wide, const float *values, const int32_t *slots,
                count low, count high, count size, count left, const floats *shrink,
                float weights[][STRETCH], float *y) {
    floats sums[HEADS][WIDE];
    UNROLLED for (int h = 0; h < heads; h++)
        UNROLLED for (int j = 0; j < wide; j++)
            sums[h][j] = load(y + h * size + j * LANES, left, 0) * shrink[h];
    for (count t = low; t < high; t++)
        UNROLLED for (int j = 0; j < wide; j++) {
            floats value = load(values + slots[t] * size + j * LANES, left, 0);
            UNROLLED for (int h = 0; h < heads; h++) sums[h][j] += value * weights[h][t];
        }
    UNROLLED for (int h = 0; h < heads; h++)
        UNROLLED for (int j = 0; j < wide; j++) store(y + h * size + j * LANES, left, sums[h][j]);
}

/* One node takes the places from `low` to `high` of one stretch. */
INLINE void attend_stretch(const int heads, const float *q, const float *transposed,
                           const float *values, const int32_t *slots, count low, count high,
                           count size, Running *running, float *y) {
    _Alignas(64) float weights[HEADS][STRETCH];
    const float scale = 1 / sqrtf(size);
    const int reach = CEILING(high, WIDE * LANES) * WIDE * LANES;
    for (int t = 0; t < reach; t += WIDE * LANES) {
        floats sums[HEADS][WIDE];
        UNROLLED for (int h = 0; h < heads; h++)
            UNROLLED for (int j = 0; j < WIDE; j++) sums[h][j] = filled(0);
        for (count i = 0; i < size; i++)
            UNROLLED for (int j = 0; j < WIDE; j++) {
                floats keys = ((const floats *)(transposed + i * STRETCH + t))[j];
                UNROLLED for (int h = 0; h < heads; h++) sums[h][j] += keys * q[h * size + i];
            }
        UNROLLED for (int j = 0; j < WIDE; j++) {
            ints places = LANE_NUMBERS + (t + j * LANES);
            ints is_seen = (places >= (int32_t)low) & (places < (int32_t)high);
            UNROLLED for (int h = 0; h < heads; h++)
                ((floats *)(weights[h] + t))[j] = where(is_seen, sums[h][j] * scale, filled(-INFINITY));
        }
    }
    floats shrink[HEADS];
    UNROLLED for (int h = 0; h < heads; h++) {
        floats *scores = (floats *)weights[h], best = running[h].best, total = filled(0);
        for (int j = 0; j < reach / LANES; j++) best = larger(best, scores[j]);
        best = largest_of(best);
        for (int j = 0; j < reach / LANES; j++) total += scores[j] = exponential(scores[j] - best);
        shrink[h] = exponential(running[h].best - best);
        running[h] = (Running){best, running[h].total * shrink[h] + total};
    }
    count i = 0;
    for (; i + WIDE * LANES <= size; i += WIDE * LANES)
        mix(heads, WIDE, values + i, slots, low, high, size, LANES, shrink, weights, y + i);
    for (; i < size; i += LANES)
        mix(heads, 1, values + i, slots, low, high, size, size - i, shrink, weights, y + i);
}

/* Make `transposed` hold the keys in these `length` slots. `held` says which it has. */
static void hold_keys(const float *keys, const float *values, const int32_t *slots, count length,
                      count size, int32_t *held, float *transposed) {
    for (count t = 0; t < length; t += LANES) {
        count taken = MIN(LANES, length - t);
        if (!memcmp(held + t, slots + t, taken * sizeof *held)) continue;
        for (count j = 0; j < LANES; j++) {
            held[t + j] = slots[t + MIN(j, taken - 1)];
            for (count i = 0; i < size; i += 16) {
                __builtin_prefetch(keys + (held[t + j] + LANES) * size + i, 0, 2);
                __builtin_prefetch(values + held[t + j] * size + i, 0, 2);
            }
        }
        transpose_keys(keys, held + t, size, transposed + t);
    }
}

static void attend(const Attention *a) {
    const count size = a->size;
    _Alignas(64) float transposed[size * STRETCH];
    Running running[MOST_NODES][HEADS];
    int32_t held[STRETCH];
    const float *held_keys = NULL;
    count deepest = 0;
    memset(transposed, 0, sizeof transposed);
    for (count n = 0; n < a->node_count; n++) {
        deepest = MAX(deepest, a->nodes[n].depth);
        memset(a->y + n * a->y_stride, 0, a->heads * size * sizeof(float));
        for (int h = 0; h < HEADS; h++) running[n][h] = (Running){filled(-INFINITY), filled(0)};
    }
    for (count start = 0; start <= deepest; start += STRETCH)
        for (count n = a->node_count - 1; n >= 0; n--) { /* a child's keys serve its parent too */
            const Node *node = a->nodes + n;
            const count end = node->depth + 1 - start, high = MIN(STRETCH, end);
            const count low = a->window ? MAX(0, end - a->window) : 0;
            if (low >= high) continue;
            const float *keys = cached(node, a->keys, size), *values = cached(node, a->values, size);
            const int32_t *slots = node->path + start;
            if (keys != held_keys) memset(held, -1, sizeof held);
            hold_keys(held_keys = keys, values, slots, high, size, held, transposed);
            const float *q = a->queries + n * a->query_stride;
            float *y = a->y + n * a->y_stride;
            switch (a->heads) {
#define AT_ONCE(heads) \
    case heads: attend_stretch(heads, q, transposed, values, slots, low, high, size, running[n], y); break;
                AT_ONCE(1) AT_ONCE(2) AT_ONCE(3)
#if HEADS > 3
                AT_ONCE(4)
#endif
            }
        }
    for (count n = 0; n < a->node_count; n++)
        for (count h = 0; h < a->heads; h++) {
            float *y = a->y + n * a->y_stride + h * size, total = sum_of(running[n][h].total);
            for (count i = 0; i < size; i++) y[i] /= total;
        }
}
