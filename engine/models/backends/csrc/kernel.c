/* One pass of a Llama-style model on the CPU: bfloat16 weights, float32 arithmetic.
 *
 * A pass over a few nodes is bound by reading the weights, so each is read once, in order, and
 * nothing else waits on Python. Every sum is taken in one fixed order: a node's logits are the
 * same bits whatever else is in the pass and however many threads run it.
 */
#define _GNU_SOURCE
#include <stdlib.h>

#include "attention.h"
#include "likeliest.h"
#include "multiply.h"
#include "pool.h"

typedef struct {
    const float *attention_norm, *head_norm, *mlp_norm;
    Matrix qkv, out, gate_up, down; /* `gate_up` is gated */
    count window; /* 0: the whole path */
} Layer;

typedef struct {
    const Layer *layers;
    const float *frequencies; /* [size / 2], of the rotary embedding */
    const float *final_norm;
    const float *beside_norm; /* EAGLE's, for `beside` */
    count layer_count, heads, kv_heads, size;
    double eps, rope_scale;
} Stack;

/* The phases of a layer. The first and the last come once in a pass. */
enum Phase { ANGLES, NORM, QKV, PLACE, ATTEND, GATHER, OUT, MLP_NORM, GATE_UP, DOWN, FINAL_NORM };

typedef struct {
    Work work;
    const Stack *stack;
    const Node *nodes;
    count node_count;
    float *x;            /* [nodes][hidden]: the embeddings in, the last layer's output out */
    const float *beside; /* EAGLE: [nodes][hidden] that attention reads too, or null */
    float **states;      /* for each layer: where to copy its input, or null */
    float *normed;       /* the output after the final norm; null if no output is needed */
    /* Scratch. `turn` is [nodes][size / 2] cosine and sine. */
    float *turn, *narrow, *wide, *arranged;
    /* Where the pass has got to. */
    count layer, nodes_a_task;
    int phase;
    Product product; /* the one that is under way, or whose rows are being made */
} Pass;

static void norm(const float *x, const float *weight, count size, float eps, float *y) {
    floats squares = filled(0);
    for (count i = 0; i < size; i += LANES) {
        floats v = load(x + i, size - i, 0);
        squares += v * v;
    }
    float scale = 1 / sqrtf(sum_of(squares) / size + eps);
    for (count i = 0; i < size; i++) y[i] = x[i] * scale * weight[i];
}

/* Rotate one node's queries and keys, and put its keys and values in its slot. */
static void place(const Pass *p, count n, float *qkv) {
    const Stack *s = p->stack;
    const Node *node = p->nodes + n;
    const count size = s->size;
    const float *head_norm = s->layers[p->layer].head_norm, *restrict turn = p->turn + n * size;
    for (count h = 0; h < s->heads + s->kv_heads; h++) {
        float *v = qkv + h * size;
        if (head_norm) norm(v, head_norm + h * size, size, s->eps, v);
        for (count i = 0; i < size; i += 2) {
            float a = v[i], b = v[i + 1];
            v[i] = a * turn[i] - b * turn[i + 1];
            v[i + 1] = a * turn[i + 1] + b * turn[i];
        }
    }
    for (count h = 0; h < 2 * s->kv_heads; h++)
        memcpy(cached(node, p->layer * 2 * s->kv_heads + h, size) + node->path[node->depth] * size,
               qkv + (s->heads + h) * size, size * sizeof(float));
}

/* The sets of query heads that attend at once, for each key head. */
static count head_sets(const Stack *s) { return CEILING(s->heads / s->kv_heads, HEADS); }

static void attention_task(const Pass *p, count task) {
    const Stack *s = p->stack;
    const Layer *layer = s->layers + p->layer;
    count parts = CEILING(p->node_count, p->nodes_a_task), first = task % parts * p->nodes_a_task;
    count key_head = task / parts / head_sets(s), within = task / parts % head_sets(s) * HEADS;
    count group = s->heads / s->kv_heads, offset = (key_head * group + within) * s->size;
    attend(&(Attention){
        .nodes = p->nodes + first,
        .node_count = MIN(p->nodes_a_task, p->node_count - first),
        .queries = p->wide + first * layer->qkv.outputs + offset,
        .query_stride = layer->qkv.outputs,
        .y = p->narrow + first * layer->out.inputs + offset,
        .y_stride = layer->out.inputs,
        .heads = MIN(HEADS, group - within),
        .size = s->size,
        .keys = p->layer * 2 * s->kv_heads + key_head,
        .values = (p->layer * 2 + 1) * s->kv_heads + key_head,
        .window = layer->window,
    });
}

/* The phases in which a task is one node. Most of them make its row for the next product. */
static void node_task(const Pass *p, count n) {
    const Stack *s = p->stack;
    const Layer *layer = s->layers + p->layer;
    const count hidden = layer->down.outputs;
    const float *x = p->x + n * hidden;
    float *row = p->product.matrix ? p->narrow + n * p->product.matrix->inputs : NULL;
    switch (p->phase) {
    case ANGLES:
        for (count i = 0; i < s->size; i += 2) {
            float angle = p->nodes[n].depth * s->frequencies[i / 2];
            p->turn[n * s->size + i] = cosf(angle) * (float)s->rope_scale;
            p->turn[n * s->size + i + 1] = sinf(angle) * (float)s->rope_scale;
        }
        return;
    case NORM:
        if (p->states[p->layer]) memcpy(p->states[p->layer] + n * hidden, x, hidden * sizeof *x);
        if (p->beside) norm(p->beside + n * hidden, s->beside_norm, hidden, s->eps, row);
        norm(x, layer->attention_norm, hidden, s->eps, p->beside ? row + hidden : row);
        break;
    case PLACE: place(p, n, p->wide + n * layer->qkv.outputs); return;
    case GATHER: break; /* attention has written the row */
    case MLP_NORM: norm(x, layer->mlp_norm, hidden, s->eps, row); break;
    case FINAL_NORM: norm(x, s->final_norm, hidden, s->eps, p->normed + n * hidden); return;
    }
    arrange(&p->product, n, row);
}

static void pass_task(const Work *work, count task) {
    const Pass *p = (const Pass *)work;
    switch (p->phase) {
    case QKV: case OUT: case GATE_UP: case DOWN: multiply(&p->product, task); break;
    case ATTEND: attention_task(p, task); break;
    default: node_task(p, task);
    }
}

static count next_phase_of_pass(Work *work) {
    Pass *p = (Pass *)work;
    const Stack *s = p->stack;
    if (p->phase++ == DOWN && p->layer + 1 < s->layer_count) p->layer++, p->phase = NORM;
    const Layer *layer = s->layers + p->layer;
    const count nodes = p->node_count;
    switch (p->phase) {
    case NORM: p->product = product_of(&layer->qkv, nodes, p->arranged, p->wide, STORED); break;
    case GATHER: p->product = product_of(&layer->out, nodes, p->arranged, p->x, ADDED); break;
    case MLP_NORM: p->product = product_of(&layer->gate_up, nodes, p->arranged, p->wide, GATED); break;
    case DOWN: p->product = product_of(&layer->down, nodes, p->wide, p->x, ADDED); /* fall through */
    case QKV: case OUT: case GATE_UP: return product_tasks(&p->product);
    case ATTEND:
        if (!p->normed && p->layer + 1 == s->layer_count) return 0; /* the cache is complete */
        return s->kv_heads * head_sets(s) * CEILING(nodes, p->nodes_a_task);
    case FINAL_NORM + 1: return 0;
    }
    return nodes;
}

static void *allocated(count bytes) {
    void *memory;
    return posix_memalign(&memory, 64, bytes) ? NULL : memory;
}

/* Returns 0 if there is not enough memory. The arguments are those of a `Pass`. */
int forward(const Stack *stack, const Node *nodes, count node_count, float *x, const float *beside,
            float **states, float *normed, count threads) {
    const Layer *layer = stack->layers;
    count inputs = MAX(layer->qkv.inputs, layer->out.inputs), narrow = node_count * padded(inputs);
    count wide = arranged_size(node_count, MAX(layer->qkv.outputs, layer->down.inputs));
    count turn = node_count * padded(stack->size), arranged = arranged_size(node_count, inputs);
    float *scratch = allocated((narrow + wide + turn + arranged) * sizeof(float));
    if (!scratch) return 0;
    /* Nodes in one task share work, but each thread should have a few tasks. */
    count together = CEILING(node_count * stack->kv_heads * head_sets(stack), 3 * threads);
    Pass pass = {
        .work = {next_phase_of_pass, pass_task},
        .stack = stack, .nodes = nodes, .node_count = node_count,
        .x = x, .beside = beside, .states = states, .normed = normed,
        .narrow = scratch,
        .wide = scratch + narrow,
        .turn = scratch + narrow + wide,
        .arranged = scratch + narrow + wide + turn,
        .nodes_a_task = MIN(together, MOST_NODES),
        .phase = ANGLES - 1,
    };
    share_out(&pass.work, threads);
    free(scratch);
    return 1;
}

/* One product by itself. Its first phase arranges the rows, and its second multiplies them. */
typedef struct {
    Work work;
    Product product;
    const float *x;
    int phase;
} Linear;

static count next_phase_of_linear(Work *work) {
    Linear *l = (Linear *)work;
    return ++l->phase == 1 ? l->product.rows : l->phase == 2 ? product_tasks(&l->product) : 0;
}

static void linear_task(const Work *work, count task) {
    const Linear *l = (const Linear *)work;
    if (l->phase == 1) arrange(&l->product, task, l->x + task * l->product.matrix->inputs);
    else multiply(&l->product, task);
}

/* y = x · m. Returns 0 if there is not enough memory. */
int linear(const Matrix *m, const float *x, count rows, float *y, count threads) {
    if (!rows) return 1;
    float *arranged = allocated(arranged_size(rows, m->inputs) * sizeof(float));
    if (!arranged) return 0;
    Linear l = {{next_phase_of_linear, linear_task}, product_of(m, rows, arranged, y, STORED), x, 0};
    share_out(&l.work, threads);
    free(arranged);
    return 1;
}

count lanes(void) { return LANES; }

count packed_bytes(count inputs, count outputs) {
    return CEILING(outputs, PANEL) * PANEL * padded(inputs) * sizeof(uint16_t);
}

/* From a bfloat16 matrix [outputs][inputs] to a `Matrix`'s weights. */
void pack(const uint16_t *matrix, count inputs, count outputs, uint16_t *packed) {
    for (count j = 0; j < outputs; j++) {
        uint16_t *panel = packed + (j - j % PANEL) * padded(inputs);
        if (j % PANEL == 0) memset(panel, 0, packed_bytes(inputs, 1));
        panel += j % LANES * 2 + j % PANEL / LANES;
        for (count k = 0; k < inputs; k++) panel[k * PANEL] = matrix[j * inputs + k];
    }
}

/* `places` and `probs` are [rows][wanted], and `wanted` is from 1 to `size`. */
void likeliest(const float *logits, count rows, count size, count wanted, int64_t *places,
               float *probs) {
    for (count n = 0; n < rows; n++)
        top_of_row(logits + n * size, size, wanted, places + n * wanted, probs + n * wanted);
}
