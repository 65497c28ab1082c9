/* engine/samplers/exponential.py, operation for operation, so that the bits are the same. */
#include <stdint.h>

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off")
#endif

enum { STEPS = 128, LOWEST = -708, LANES = 256 };

/* `sums` is [2, LANES], and starts at zero. */
void weigh(const double *logits, int64_t size, double top, const double *table,
           double *restrict values, double *restrict sums) {
    for (int64_t start = 0; start < size; start += LANES) {
        int64_t count = size - start < LANES ? size - start : LANES;
        for (int64_t lane = 0; lane < count; lane++) {
            double x = logits[start + lane] - top;
            x = x > LOWEST ? x : LOWEST;
            x = x < 0 ? x : 0; /* no input, not even NaN, may index outside the table */
            double k = __builtin_rint(x * -STEPS), r = x + k * (1.0 / STEPS);
            double series = ((((1 / 120.0 * r + 1 / 24.0) * r + 1 / 6.0) * r + 0.5) * r + 1) * r + 1;
            double value = series * table[(int32_t)k];
            values[start + lane] = value;
            sums[lane] += value;
            sums[LANES + lane] += value * x;
        }
    }
}
