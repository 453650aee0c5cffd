/* The product that every kernel is made of.
 *
 * The vectors are those of GCC and Clang, so this one text suits whichever processor compiles it.
 */
#include <stdint.h>
#include <stdlib.h>

/* Sums are made in blocks of ROWS pixels by some panels of output channels, to fill the registers. */
#define ROWS 6
#define PANEL 16
#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif
#define VECTORS (PANEL / LANES) /* in a panel */
#define MOST_PANELS (LANES == 16 ? 4 : 1)
#define MOST_VECTORS (MOST_PANELS * VECTORS)

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 12")
/* Ask for memory that is needed soon. An address outside the tensor does no harm. */
#define FETCH(address) __builtin_prefetch(address, 0, 2)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

typedef int64_t count;
typedef float vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));

/* The next start of a line of the cache, which is at most PANEL floats on. */
INLINE float *aligned(float *room) {
    return (float *)(((uintptr_t)room + 63) / 64 * 64);
}

/* Keeps a sum in its register. Without this, GCC reorders the steps until they no longer fit. */
#if defined(__AVX512F__) || (defined(__AVX__) && LANES < 16)
#define PIN(sum) __asm__ volatile("" : "+v"(sum))
#else
#define PIN(sum)
#endif

/* How many panels to take next, when so many channels are left. */
#define PANELS_FOR(left) MIN(MOST_PANELS, (left) >= 4 * PANEL ? 4 : (left) >= 2 * PANEL ? 2 : 1)
/* Call `step(panels, ...)`. Its loops are unrolled only if that number is a constant. */
#define WITH_CONSTANT(step, panels, ...)                                    \
    (MOST_PANELS == 4 && (panels) == 4   ? step(MOST_PANELS, __VA_ARGS__)   \
     : MOST_PANELS == 4 && (panels) == 2 ? step(2, __VA_ARGS__)             \
                                         : step(1, __VA_ARGS__))

typedef struct { count runs, length, run_step; } Patch; /* `runs` runs of `length` values */

/* Multiply ROWS patches by panels of weights, `panel_step` apart. Meanwhile fetch those `ahead`. */
INLINE void multiply(int panels, const float *const patches[ROWS], Patch patch,
                     const float *weights, count panel_step, count ahead,
                     vector sums[ROWS][MOST_VECTORS]) {
    const int vectors = panels * VECTORS;
    UNROLLED for (int row = 0; row < ROWS; row++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[row][v] = (vector){0};
    for (count run = 0; run < patch.runs; run++) {
        count start = run * patch.run_step;
        _Pragma("GCC unroll 4")
        for (count at = start; at < start + patch.length; at++, weights += PANEL) {
            vector factors[MOST_VECTORS];
            FETCH(weights + ahead);
            UNROLLED for (int v = 0; v < vectors; v++)
                factors[v] = ((const vector *)(weights + v / VECTORS * panel_step))[v % VECTORS];
            UNROLLED for (int row = 0; row < ROWS; row++)
                UNROLLED for (int v = 0; v < vectors; v++) {
                    vector sum = sums[row][v] + patches[row][at] * factors[v];
                    PIN(sum);
                    sums[row][v] = sum;
                }
        }
    }
}
