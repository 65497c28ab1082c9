/* The processor's vectors, in the notation that gcc and clang share. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* Only a fully unrolled loop keeps its sums in registers. clang applies a count, such as gcc's,
 * before inlining has made the loop's bounds constant, and then leaves the sums in memory. */
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEILING(a, b) (((a) + (b) - 1) / (b))

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int64_t count;

/* EACH_PAIR(f, n) is f(n), f(n + 1), ... for half of the lanes. */
#if LANES == 4
#define EACH_PAIR(f, n) f(n), f(n + 1)
#elif LANES == 8
#define EACH_PAIR(f, n) f(n), f(n + 1), f(n + 2), f(n + 3)
#else
#define EACH_PAIR(f, n) f(n), f(n + 1), f(n + 2), f(n + 3), f(n + 4), f(n + 5), f(n + 6), f(n + 7)
#endif
#define ITSELF(n) (n)
#define FROM_BOTH(n) (n), (n) + LANES
#define LANE_NUMBERS ((ints){EACH_PAIR(ITSELF, 0), EACH_PAIR(ITSELF, LANES / 2)})

/* Half of the lanes of a, from `first` on, alternating with those of b. */
#ifdef __clang__
#define ZIP(a, b, first) __builtin_shufflevector(a, b, EACH_PAIR(FROM_BOTH, first))
#else
#define ZIP(a, b, first) __builtin_shuffle(a, b, (ints){EACH_PAIR(FROM_BOTH, first)})
#endif

INLINE floats filled(float value) { return value - (floats){0}; }

INLINE floats where(ints condition, floats yes, floats no) {
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}

INLINE floats larger(floats a, floats b) { return where(a > b, a, b); }

INLINE float sum_of(floats v) {
    UNROLLED for (int n = 1; n < LANES; n *= 2) v = ZIP(v, v, 0) + ZIP(v, v, LANES / 2);
    return v[0];
}

/* In every lane. */
INLINE floats largest_of(floats v) {
    UNROLLED for (int n = 1; n < LANES; n *= 2) v = larger(ZIP(v, v, 0), ZIP(v, v, LANES / 2));
    return v;
}

INLINE void transpose(floats rows[LANES]) {
    UNROLLED for (int n = 1; n < LANES; n *= 2) {
        floats zipped[LANES];
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = ZIP(rows[i], rows[i + LANES / 2], 0);
            zipped[2 * i + 1] = ZIP(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        UNROLLED for (int i = 0; i < LANES; i++) rows[i] = zipped[i];
    }
}

/* The first `size` floats at `from`, or as many as a vector holds. Other lanes are `padding`. */
INLINE floats load(const float *from, count size, float padding) {
    if (size >= LANES) return *(const floats *)from;
    floats v = filled(padding);
    for (count i = 0; i < size; i++) v[i] = from[i];
    return v;
}

INLINE void store(float *to, count size, floats v) {
    if (size >= LANES) *(floats *)to = v;
    else for (count i = 0; i < size; i++) to[i] = v[i];
}

/* e^x = 2^n e^r with |r| ≤ ln 2 / 2, by Taylor's series. It is 0 below e^-87. */
INLINE floats exponential(floats x) {
    ints vanishes = x < -87.0f;
    x = where(vanishes, filled(0), where(x > 87.0f, filled(87), x));
    ints biased = __builtin_convertvector(x * 1.44269504f + 127.5f, ints);
    floats n = __builtin_convertvector(biased - 127, floats);
    floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
    floats tail = 1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f + r * (1 / 5040.0f)));
    floats series = 1 + r * (1 + r * (0.5f + r * (1 / 6.0f + r * tail)));
    return where(vanishes, filled(0), (floats)((words)biased << 23) * series);
}
