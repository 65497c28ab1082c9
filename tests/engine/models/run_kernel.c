/* The kernel as a program, for processors on which the tests have no Python.
 *
 * It reads a model and a text's embeddings, in the order of test_kernel_builds.py. It writes the
 * text's logits twice: from one pass on three threads, and from a pass for each token on one.
 */
#include "kernel.c"

#include <stdio.h>

static void *read_bytes(count size) {
    void *data = malloc(size);
    if (fread(data, 1, size, stdin) != (size_t)size) exit(1);
    return data;
}

static float *read_floats(count size) { return read_bytes(size * sizeof(float)); }

static Matrix matrix_of(const void *weights, count inputs, count outputs) {
    uint16_t *packed = allocated(packed_bytes(inputs, outputs));
    pack(weights, inputs, outputs, packed);
    return (Matrix){packed, NULL, inputs, outputs};
}

static Matrix read_matrix(count inputs, count outputs) {
    return matrix_of(read_bytes(inputs * outputs * sizeof(uint16_t)), inputs, outputs);
}

static Matrix read_gated(count inputs, count inner) {
    count row = inputs * sizeof(uint16_t), outputs = 2 * padded(inner);
    char *ordered = calloc(outputs, row);
    for (count half = 0; half < 2; half++)
        for (count j = 0; j < inner; j++)
            memcpy(ordered + (j / LANES * PANEL + half * LANES + j % LANES) * row, read_bytes(row), row);
    return matrix_of(ordered, inputs, outputs);
}

int main(void) {
    const struct { count layers, hidden, inner, heads, kv_heads, size, width, tokens; } *n;
    n = read_bytes(sizeof *n);
    Layer layers[n->layers];
    Stack stack = {layers, NULL, NULL, NULL, n->layers, n->heads, n->kv_heads, n->size, 1e-6, 1};
    stack.frequencies = read_floats(n->size / 2);
    stack.final_norm = read_floats(n->hidden);
    for (Layer *layer = layers; layer < layers + n->layers; layer++) {
        *layer = (Layer){.attention_norm = read_floats(n->hidden)};
        layer->mlp_norm = read_floats(n->hidden);
        layer->qkv = read_matrix(n->hidden, (n->heads + 2 * n->kv_heads) * n->size);
        layer->out = read_matrix(n->heads * n->size, n->hidden);
        layer->gate_up = read_gated(n->hidden, n->inner);
        layer->down = read_matrix(n->inner, n->hidden);
    }
    Matrix head = read_matrix(n->hidden, n->width);
    const float *embeddings = read_floats(n->tokens * n->hidden);

    int32_t path[n->tokens];
    Node nodes[n->tokens];
    float **states = calloc(n->layers, sizeof *states);
    float *cache = calloc(n->layers * 2 * n->kv_heads * n->tokens * n->size, sizeof(float));
    for (count t = 0; t < n->tokens; t++) path[t] = t, nodes[t] = (Node){cache, path, n->tokens, t};
    for (int alone = 0; alone < 2; alone++) {
        count rows = alone ? 1 : n->tokens, threads = alone ? 1 : 3;
        float x[rows * n->hidden], normed[rows * n->hidden], logits[rows * n->width];
        for (count t = 0; t < n->tokens; t += rows) {
            memcpy(x, embeddings + t * n->hidden, sizeof x);
            forward(&stack, nodes + t, rows, x, NULL, states, normed, threads);
            linear(&head, normed, rows, logits, threads);
            fwrite(logits, 1, sizeof logits, stdout);
        }
    }
}
