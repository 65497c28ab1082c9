/* The top of a softmax, which is all that a drafter needs of its logits. */
#pragma once
#include "vectors.h"

/* The `wanted` highest of one row, in falling order. Ties go to the lower place. */
static void top_of_row(const float *logits, count size, count wanted, int64_t *places, float *probs) {
    floats highest = filled(-INFINITY), total = filled(0);
    for (count i = 0; i < size; i += LANES) highest = larger(load(logits + i, size - i, -INFINITY), highest);
    highest = largest_of(highest);
    count found = 0;
    for (count i = 0; i < size; i += LANES) {
        floats some = load(logits + i, size - i, -INFINITY);
        total += exponential(some - highest);
        if (found == wanted && !(largest_of(some)[0] > probs[wanted - 1])) continue;
        for (count j = i; j < MIN(i + LANES, size); j++) { /* `probs` holds logits for now */
            if (found == wanted && !(logits[j] > probs[wanted - 1])) continue;
            count at = found < wanted ? found++ : wanted - 1;
            for (; at > 0 && logits[j] > probs[at - 1]; at--) probs[at] = probs[at - 1], places[at] = places[at - 1];
            probs[at] = logits[j], places[at] = j;
        }
    }
    for (count n = 0; n < wanted; n++) probs[n] = expf(probs[n] - highest[0]) / sum_of(total);
}
