/* Float32 attention for the CPU, softmax(scale Q K') V, with no mask.
 *
 * A NaN that goes in comes out. `compiled.py` calls it.
 */
#include "multiply.h"

/* A tensor of [images][heads][tokens][width]. Its last axis is dense, and the others any steps. */
typedef struct {
    float *values;
    count image_step, head_step, token_step;
} Heads;

typedef struct {
    Heads query, key, value, y;
    count images, heads, queries, keys, width, threads; /* PANEL divides `width` */
    float scale;
} Attention;

/* Where a thread keeps one head's keys and values as panels of weights, and ROWS rows of scores. */
typedef struct {
    float *keys;   /* [padded / PANEL][width][PANEL] */
    float *values; /* [width / PANEL][padded][PANEL] */
    float *scores; /* [ROWS][padded] */
    count padded;  /* the number of keys, in whole panels */
} Scratch;

static float *token_of(Heads tensor, count image, count head, count token) {
    count at = image * tensor.image_step + head * tensor.head_step + token * tensor.token_step;
    return tensor.values + at;
}

/* exp(x) for x <= 0, as 2^n exp(r) with |r| <= ln(2) / 2. Below -80 it is 0: subnormals are slow. */
INLINE vector exponential(vector x) {
    const float rounder = 0x1.8p23f; /* adding it leaves a whole number in the lowest bits */
    vector shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    vector r = x - n * 0.693359375f + n * 2.12194440e-4f; /* ln 2, in two parts */
    vector taylor = ((r * (1.0f / 5040) + 1.0f / 720) * r + 1.0f / 120) * r + 1.0f / 24;
    taylor = (((taylor * r + 1.0f / 6) * r + 0.5f) * r + 1) * r + 1;
    vector power = (vector)((((mask)shifted + 127) & 0xFF) << 23);
    return (vector)((mask)(taylor * power) & ~(x < -80));
}

INLINE vector larger(vector a, vector b) {
    mask is_larger = a > b;
    return (vector)(((mask)a & is_larger) | ((mask)b & ~is_larger));
}

/* Turn each row of scores into weights, of which the largest is 1, and give 1 / their sum.
 * The rows go side by side, since each step waits for the one before it in its own row.
 */
static void weigh(float *scores, count keys, count padded, float shares[ROWS]) {
    vector *rows[ROWS], largest[ROWS], sums[ROWS];
    float tops[ROWS];
    UNROLLED for (int row = 0; row < ROWS; row++) {
        for (count key = keys; key < padded; key++) scores[row * padded + key] = -__builtin_inff();
        rows[row] = (vector *)(scores + row * padded);
        largest[row] = rows[row][0], sums[row] = (vector){0};
    }
    for (count v = 1; v < padded / LANES; v++)
        UNROLLED for (int row = 0; row < ROWS; row++) largest[row] = larger(rows[row][v], largest[row]);
    UNROLLED for (int row = 0; row < ROWS; row++) {
        tops[row] = largest[row][0];
        UNROLLED for (int lane = 1; lane < LANES; lane++) tops[row] = MAX(tops[row], largest[row][lane]);
    }
    for (count v = 0; v < padded / LANES; v++)
        UNROLLED for (int row = 0; row < ROWS; row++)
            sums[row] += rows[row][v] = exponential(rows[row][v] - tops[row]);
    UNROLLED for (int row = 0; row < ROWS; row++) {
        float sum = 0;
        UNROLLED for (int lane = 0; lane < LANES; lane++) sum += sums[row][lane];
        shares[row] = 1 / sum;
    }
}

/* to[row][channel...] = factors[row] * rows[row] times panels of `weights`, for the `used` rows. */
INLINE void product_panels(int panels, const float *const rows[ROWS], count length,
                           const float *weights, count panel_step, const float factors[ROWS],
                           float *to, count to_step, count used) {
    vector sums[ROWS][MOST_VECTORS];
    multiply(panels, rows, (Patch){1, length, 0}, weights, panel_step, 0, sums);
    UNROLLED for (int row = 0; row < ROWS; row++) {
        if (row >= used) break;
        UNROLLED for (int v = 0; v < panels * VECTORS; v++)
            ((vector *)(to + row * to_step))[v] = sums[row][v] * factors[row];
    }
}

static void product(const float *const rows[ROWS], count length, const float *weights,
                    count panel_step, count outputs, const float factors[ROWS], float *to,
                    count to_step, count used) {
    for (count channel = 0, panels; channel < outputs; channel += panels * PANEL) {
        panels = PANELS_FOR(outputs - channel);
        WITH_CONSTANT(product_panels, panels, rows, length, weights + channel / PANEL * panel_step,
                      panel_step, factors, to + channel, to_step, used);
    }
}

static void lay_out(const Attention layer, count image, count head, Scratch scratch) {
    for (count token = 0; token < layer.keys; token++) {
        const float *key = token_of(layer.key, image, head, token);
        float *column = scratch.keys + token / PANEL * layer.width * PANEL + token % PANEL;
        UNROLLED for (count at = 0; at < layer.width; at++) column[at * PANEL] = key[at];
        const float *value = token_of(layer.value, image, head, token);
        for (count at = 0; at < layer.width; at += PANEL) {
            float *row = scratch.values + at * scratch.padded + token * PANEL;
            __builtin_memcpy(row, value + at, PANEL * sizeof(float));
        }
    }
}

INLINE void fetch_rows(Heads tensor, count image, count head, count first, count width) {
    for (count token = first; token < first + ROWS; token++)
        for (count at = 0; at < width; at += PANEL) FETCH(token_of(tensor, image, head, token) + at);
}

static void attend_head(const Attention layer, count image, count head, Scratch scratch) {
    lay_out(layer, image, head, scratch);
    for (count first = 0; first < layer.queries; first += ROWS) {
        count used = MIN(ROWS, layer.queries - first);
        const float *queries[ROWS], *weights[ROWS];
        float scales[ROWS], shares[ROWS];
        for (count row = 0; row < ROWS; row++) { /* spare rows repeat the last */
            queries[row] = token_of(layer.query, image, head, first + MIN(row, used - 1));
            weights[row] = scratch.scores + row * scratch.padded;
            scales[row] = layer.scale;
        }
        product(queries, layer.width, scratch.keys, layer.width * PANEL, scratch.padded, scales,
                scratch.scores, scratch.padded, ROWS);
        /* Tokens lie too far apart for the processor to see them coming. */
        fetch_rows(layer.y, image, head, first, layer.width);
        fetch_rows(layer.query, image, head, first + ROWS, layer.width);
        fetch_rows(layer.key, image, head + 1, first, layer.width);
        fetch_rows(layer.value, image, head + 1, first, layer.width);
        weigh(scratch.scores, layer.keys, scratch.padded, shares);
        product(weights, layer.keys, scratch.values, scratch.padded * PANEL, layer.width, shares,
                token_of(layer.y, image, head, first), layer.y.token_step, used);
    }
}

/* Returns 1 if memory ran out. */
int attend(const Attention *layer) {
    count padded = (layer->keys + PANEL - 1) / PANEL * PANEL, of_keys = padded * layer->width;
    int failed = 0;
#pragma omp parallel num_threads(layer->threads) reduction(| : failed)
    {
        float *room = calloc(2 * of_keys + ROWS * padded + PANEL, sizeof(float));
        float *keys = aligned(room);
        Scratch scratch = {keys, keys + of_keys, keys + 2 * of_keys, padded};
        failed = !room;
#pragma omp for
        for (count each = 0; each < layer->images * layer->heads; each++)
            if (room) attend_head(*layer, each / layer->heads, each % layer->heads, scratch);
        free(room);
    }
    return failed;
}
