/* softmax(q · keys / √size) · values over each node's own path, as in FlashAttention.
 *
 * A path is taken a stretch at a time, and the result is rescaled as the maximum rises. Stretches
 * start at fixed depths, so a node's sums do not depend on the nodes beside it. A stretch's keys
 * are transposed once, and serve every node of the task whose path holds them.
 */
#pragma once
#include "vectors.h"

#define STRETCH 64                     /* keys */
#define QUERIES 6                      /* that attend at once, of one node or of several */
#define WIDE (REGISTERS == 32 ? 4 : 2) /* vectors of sums for each; all must fit in the registers */
#define HEADS 8                        /* of a node, in a task */
#define MOST_NODES 32                  /* in a task */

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

/* One head of one node, and what it has gathered. The lanes of `total` are still to be added. */
typedef struct {
    floats total;
    const float *q;
    float *y, best;
} Query;

/* Queries that take the same places, from `low` to `high`, of the same stretch. */
typedef struct {
    const float *keys, *values;
    const int32_t *slots;
    count low, high, size;
    int waiting;
    Query *queries[QUERIES];
} Batch;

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

/* y = y × shrink + weights · values, for `wide` vectors of each query's row from `at` on. */
INLINE void mix(const int rows, const int wide, const Batch *b, count at, count left,
                const floats *shrink, float weights[][STRETCH]) {
    floats sums[QUERIES][WIDE];
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int j = 0; j < wide; j++)
            sums[r][j] = load(b->queries[r]->y + at + j * LANES, left, 0) * shrink[r];
    for (count t = b->low; t < b->high; t++) {
        const float *row = b->values + b->slots[t] * b->size + at;
        floats values[WIDE];
        UNROLLED for (int j = 0; j < wide; j++) values[j] = load(row + j * LANES, left, 0);
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int j = 0; j < wide; j++) sums[r][j] += values[j] * weights[r][t];
    }
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int j = 0; j < wide; j++)
            store(b->queries[r]->y + at + j * LANES, left, sums[r][j]);
}

/* q · keys / √size for the first `reach` places, and -∞ at those that are not to be seen. */
INLINE void score(const int rows, const Batch *b, const float *transposed, int reach,
                  float scores[][STRETCH]) {
    const float scale = 1 / sqrtf(b->size);
    for (int t = 0; t < reach; t += WIDE * LANES) {
        floats sums[QUERIES][WIDE];
        UNROLLED for (int r = 0; r < rows; r++)
            UNROLLED for (int j = 0; j < WIDE; j++) sums[r][j] = filled(0);
        for (count i = 0; i < b->size; i++) {
            const floats *keys = (const floats *)(transposed + i * STRETCH + t);
            UNROLLED for (int r = 0; r < rows; r++)
                UNROLLED for (int j = 0; j < WIDE; j++) sums[r][j] += keys[j] * b->queries[r]->q[i];
        }
        UNROLLED for (int j = 0; j < WIDE; j++) {
            ints places = LANE_NUMBERS + (t + j * LANES);
            ints is_seen = (places >= (int32_t)b->low) & (places < (int32_t)b->high);
            UNROLLED for (int r = 0; r < rows; r++)
                ((floats *)(scores[r] + t))[j] = where(is_seen, sums[r][j] * scale, filled(-INFINITY));
        }
    }
}

/* Turn scores into weights. It returns the factor for what the query had gathered before. */
static floats weigh_scores(Query *query, floats *scores, int vectors) {
    floats best = filled(query->best), total = filled(0), shrink = filled(1);
    for (int j = 0; j < vectors; j++) best = larger(best, scores[j]);
    best = largest_of(best);
    for (int j = 0; j < vectors; j++) total += scores[j] = exponential(scores[j] - best);
    if (best[0] != query->best) shrink = exponential(query->best - best);
    query->best = best[0];
    query->total = query->total * shrink + total;
    return shrink;
}

INLINE void attend_rows(const int rows, const Batch *b, const float *transposed) {
    _Alignas(64) float weights[QUERIES][STRETCH];
    floats shrink[QUERIES];
    const int reach = CEILING(b->high, WIDE * LANES) * WIDE * LANES;
    score(rows, b, transposed, reach, weights);
    for (int r = 0; r < rows; r++)
        shrink[r] = weigh_scores(b->queries[r], (floats *)weights[r], reach / LANES);
    count i = 0;
    for (; i + WIDE * LANES <= b->size; i += WIDE * LANES) mix(rows, WIDE, b, i, LANES, shrink, weights);
    for (; i < b->size; i += LANES) mix(rows, 1, b, i, b->size - i, shrink, weights);
}

/* Attend with the queries that are waiting. */
static void flush(Batch *b, const float *transposed) {
    switch (b->waiting) {
#define AT_ONCE(rows) case rows: attend_rows(rows, b, transposed); break;
        AT_ONCE(1) AT_ONCE(2) AT_ONCE(3) AT_ONCE(4) AT_ONCE(5) AT_ONCE(6)
    }
    b->waiting = 0;
}

/* Make `transposed` hold the batch's keys. `held` has the slots of those that it holds. */
static void hold_keys(const Batch *b, int32_t *held, float *transposed) {
    for (count t = 0; t < b->high; t += LANES) {
        count taken = MIN(LANES, b->high - t);
        if (!memcmp(held + t, b->slots + t, taken * sizeof *held)) continue;
        for (count j = 0; j < LANES; j++) {
            held[t + j] = b->slots[t + MIN(j, taken - 1)];
            for (count i = 0; i < b->size; i += 16) { /* a path's slots mostly follow each other */
                __builtin_prefetch(b->keys + (held[t + j] + LANES) * b->size + i, 0, 2);
                __builtin_prefetch(b->values + held[t + j] * b->size + i, 0, 2);
            }
        }
        transpose_keys(b->keys, held + t, b->size, transposed + t);
    }
}

static int sees_the_same(const Batch *a, const Batch *b) {
    return a->keys == b->keys && a->low == b->low && a->high == b->high &&
           !memcmp(a->slots, b->slots, a->high * sizeof *a->slots);
}

static void attend(const Attention *a) {
    const count size = a->size;
    _Alignas(64) float transposed[size * STRETCH];
    int32_t held[STRETCH];
    Query queries[MOST_NODES][HEADS];
    Batch batch = {0};
    count deepest = 0;
    memset(transposed, 0, sizeof transposed);
    for (count n = 0; n < a->node_count; n++) {
        const float *q = a->queries + n * a->query_stride;
        float *y = memset(a->y + n * a->y_stride, 0, a->heads * size * sizeof(float));
        for (count h = 0; h < a->heads; h++)
            queries[n][h] = (Query){filled(0), q + h * size, y + h * size, -INFINITY};
        deepest = MAX(deepest, a->nodes[n].depth);
    }
    for (count start = 0; start <= deepest; start += STRETCH) {
        for (count n = a->node_count - 1; n >= 0; n--) { /* a child's keys serve its parent too */
            const Node *node = a->nodes + n;
            const count end = node->depth + 1 - start, high = MIN(STRETCH, end);
            const count low = a->window ? MAX(0, end - a->window) : 0;
            if (low >= high) continue;
            Batch next = {cached(node, a->keys, size), cached(node, a->values, size),
                          node->path + start, low, high, size};
            if (!sees_the_same(&batch, &next)) {
                flush(&batch, transposed);
                if (next.keys != batch.keys) memset(held, -1, sizeof held);
                batch = next;
                hold_keys(&batch, held, transposed);
            }
            for (count h = 0; h < a->heads; h++) {
                batch.queries[batch.waiting++] = &queries[n][h];
                if (batch.waiting == QUERIES) flush(&batch, transposed);
            }
        }
        flush(&batch, transposed);
    }
    for (count n = 0; n < a->node_count; n++)
        for (const Query *query = queries[n]; query < queries[n] + a->heads; query++) {
            float total = sum_of(query->total), *y = query->y;
            for (count i = 0; i < size; i++) y[i] /= total;
        }
}
