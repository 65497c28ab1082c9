/* For the samplers: values = e^(logits - top), to the last bit or two. `sums` gets their total,
 * and that of values × (logits - top). numpy has no vectorised exp in float64 without AVX-512. */
#include <stdint.h>

void weigh(const double *logits, int64_t size, double top, double *restrict values, double *sums) {
    double total = 0, moment = 0;
#pragma omp simd reduction(+ : total, moment)
    for (int64_t i = 0; i < size; i++) {
        double x = logits[i] - top, low = x < -708 ? -708 : x;
        /* Adding 1.5 × 2^52 rounds to a whole number, and leaves it in the low bits. */
        union { double real; uint64_t bits; } scale = {low * 1.4426950408889634 + 0x1.8p52};
        double n = scale.real - 0x1.8p52, sum = 1 / 6227020800.0;
        double r = low - n * 6.93147180369123816490e-01 - n * 1.90821492927058770002e-10;
        static const double factorials[] = {479001600, 39916800, 3628800, 362880, 40320, 5040,
                                            720, 120, 24, 6, 2, 1, 1};
#pragma GCC unroll 13
        for (int k = 0; k < 13; k++) sum = sum * r + 1 / factorials[k];
        scale.bits = (scale.bits + 1023) << 52;
        double value = x < -708 ? 0 : sum * scale.real;
        values[i] = value;
        total += value;
        moment += value * low;
    }
    sums[0] = total;
    sums[1] = moment;
}
