/* Float32 convolutions for the CPU, with bias, residual and activation in one pass over memory.
 *
 * Tensors are dense, with the channels last. A NaN that goes in comes out. `compiled.py` calls it.
 */
#include "multiply.h"

#define CACHED_FLOATS 65536 /* of inputs, to stay in a core's own cache while weights stream past */

typedef struct {
    const float *x, *weights, *bias, *residual; /* the last two may be null, the last also `y` */
    float *y;
    count images, height, width, inputs; /* the shape of `x` */
    count out_height, out_width, outputs;
    count kernel_height, kernel_width, stride, padding, relu, gelu, threads;
} Layer;

INLINE vector relu(vector x) {
    return (vector)((mask)x & ~(x < 0)); /* NaN is not below zero */
}

/* relu(x) - |x| erfc(|x| / sqrt 2) / 2, with erfc to 3e-7 by Abramowitz and Stegun's 7.1.28. */
INLINE vector gelu(vector x) {
    vector size = (vector)((mask)x & INT32_MAX), z = size * 0.70710678f;
    vector p = z * 0.0000430638f + 0.0002765672f;
    p = (((p * z + 0.0001520143f) * z + 0.0092705272f) * z + 0.0422820123f) * z + 0.0705230784f;
    p = p * z + 1;
    UNROLLED for (int squaring = 0; squaring < 4; squaring++) p *= p;
    return relu(x) - 0.5f * size / p;
}

INLINE void finish(const Layer *layer, vector sum, count at, count channel) {
    if (layer->bias) sum += *(const vector *)(layer->bias + channel);
    if (layer->residual) sum += *(const vector *)(layer->residual + at + channel);
    if (layer->relu) sum = relu(sum);
    *(vector *)(layer->y + at + channel) = sum;
}

/* The size of even shares of `total`, near `wanted` and in whole ROWS, that give each thread one. */
static count share_of(count total, count wanted, count threads) {
    count shares = MAX(1, (total + wanted / 2) / wanted);
    shares = (shares + threads - 1) / threads * threads;
    return ((total + shares - 1) / shares + ROWS - 1) / ROWS * ROWS;
}

/* ---- Any kernel and stride, on an input that is already padded. A linear layer is 1 x 1. ---- */

#define MOST_PIXELS 192
/* A longer sum is made in slices, or its weights would push the inputs out of the cache. */
#define MOST_TERMS 768

INLINE void direct_panels(int panels, const Layer *layer, Patch patch, const float *const *patches,
                          count first, count pixels, count channel) {
    count panel_step = layer->kernel_height * layer->kernel_width * layer->inputs * PANEL;
    const float *weights = layer->weights + channel / PANEL * panel_step;
    for (count pixel = 0; pixel < pixels; pixel += ROWS) {
        count corner = (first + pixel) * layer->outputs;
        UNROLLED for (int row = 0; row < ROWS; row++)
            UNROLLED for (int panel = 0; panel < panels; panel++) {
                count at = corner + row * layer->outputs + channel + panel * PANEL;
                __builtin_prefetch(layer->y + at, 1);
                if (layer->residual) __builtin_prefetch(layer->residual + at);
            }
        vector sums[ROWS][MOST_VECTORS];
        count next_panel = panels + pixel / ROWS % panels;
        multiply(panels, patches + pixel, patch, weights, panel_step, next_panel * panel_step, sums);
        UNROLLED for (int row = 0; row < ROWS; row++) {
            if (pixel + row >= pixels) break;
            UNROLLED for (int v = 0; v < panels * VECTORS; v++)
                finish(layer, sums[row][v], corner + row * layer->outputs, channel + v * LANES);
        }
    }
    for (count pixel = first; layer->gelu && pixel < first + pixels; pixel++) {
        vector *y = (vector *)(layer->y + pixel * layer->outputs + channel);
        UNROLLED for (int v = 0; v < panels * VECTORS; v++) y[v] = gelu(y[v]);
    }
}

static void direct_share(const Layer layer, Patch patch, count first, count pixels) {
    const float *patches[2 * MOST_PIXELS];
    count column = first % layer.out_width, line = first / layer.out_width % layer.out_height;
    count image = first / (layer.out_width * layer.out_height);
    for (count pixel = 0; pixel < pixels; pixel++) {
        count top = image * layer.height + line * layer.stride;
        patches[pixel] = layer.x + (top * layer.width + column * layer.stride) * layer.inputs;
        if (++column == layer.out_width) column = 0, line++;
        if (line == layer.out_height) line = 0, image++;
    }
    for (count pixel = pixels; pixel % ROWS; pixel++) patches[pixel] = patches[0];

    for (count channel = 0, panels; channel < layer.outputs; channel += panels * PANEL) {
        panels = PANELS_FOR(layer.outputs - channel);
        WITH_CONSTANT(direct_panels, panels, &layer, patch, patches, first, pixels, channel);
    }
}

/* Each slice is part of one line of the kernel, and adds to what the earlier ones left in `y`. */
static void direct_share_in_slices(const Layer layer, count length, count first, count pixels) {
    count line_length = layer.kernel_width * layer.inputs;
    for (count line = 0; line < layer.kernel_height; line++)
        for (count start = 0; start < line_length; start += length) {
            int is_first = line == 0 && start == 0;
            int is_last = line == layer.kernel_height - 1 && start + length >= line_length;
            Layer slice = layer;
            slice.x += line * layer.width * layer.inputs + start;
            slice.weights += (line * line_length + start) * PANEL;
            if (!is_first) slice.bias = NULL, slice.residual = layer.y;
            if (!is_last) slice.relu = slice.gelu = 0;
            direct_share(slice, (Patch){1, MIN(length, line_length - start), 0}, first, pixels);
        }
}

/* `weights` is [outputs / PANEL][kernel_height][kernel_width][inputs][PANEL]. */
int direct(const Layer *layer) {
    count pixels = layer->images * layer->out_height * layer->out_width;
    Patch whole = {layer->kernel_height, layer->kernel_width * layer->inputs,
                   layer->width * layer->inputs};
    int is_sliced = whole.runs * whole.length > MOST_TERMS;
    count slices = (whole.length + MOST_TERMS - 1) / MOST_TERMS; /* of each line */
    count terms = is_sliced ? (whole.length + slices - 1) / slices : whole.runs * whole.length;
    count share = share_of(pixels, MIN(MOST_PIXELS, CACHED_FLOATS / terms), layer->threads);
#pragma omp parallel for num_threads(layer->threads)
    for (count first = 0; first < pixels; first += share) {
        if (is_sliced) direct_share_in_slices(*layer, terms, first, MIN(share, pixels - first));
        else direct_share(*layer, whole, first, MIN(share, pixels - first));
    }
    return 0;
}

/* ---- 3 x 3 at stride 1, by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016) ----
 *
 * A tile of 4 x 4 outputs comes from 6 x 6 inputs with 36 products in place of 144. Inputs and
 * weights are taken to their values at the points 0, +-NEAR, +-FAR and infinity, multiplied there,
 * and taken back. These points round less than the usual 1 and 2 do.
 */

#define NEAR 0.625f
#define FAR 1.5f
#define POINTS 36

INLINE void to_points(const vector d[6], vector t[6]) {
    const float near2 = NEAR * NEAR, far2 = FAR * FAR;
    vector near_even = d[4] - far2 * d[2], near_odd = d[3] - far2 * d[1];
    vector far_even = d[4] - near2 * d[2], far_odd = d[3] - near2 * d[1];
    t[0] = d[4] - (near2 + far2) * d[2] + near2 * far2 * d[0];
    t[1] = near_even + NEAR * near_odd;
    t[2] = near_even - NEAR * near_odd;
    t[3] = far_even + FAR * far_odd;
    t[4] = far_even - FAR * far_odd;
    t[5] = d[5] - (near2 + far2) * d[3] + near2 * far2 * d[1];
}

INLINE void from_points(const vector m[6], vector y[4]) {
    vector near_even = m[1] + m[2], near_odd = m[1] - m[2];
    vector far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = m[0] + near_even + far_even;
    y[1] = NEAR * near_odd + FAR * far_odd;
    y[2] = NEAR * NEAR * near_even + FAR * FAR * far_even;
    y[3] = m[5] + NEAR * NEAR * NEAR * near_odd + FAR * FAR * FAR * far_odd;
}

typedef struct { count image, top, left; } Tile; /* where its outputs begin */

static Tile tile_at(const Layer *layer, count index) {
    count across = (layer->out_width + 3) / 4, down = (layer->out_height + 3) / 4;
    return (Tile){index / (across * down), index / across % down * 4, index % across * 4};
}

/* Write a tile's inputs at each point, `step` apart. Meanwhile fetch those of the tile below. */
static void tile_in(const Layer layer, Tile tile, float *to, count step) {
    count top = tile.top - layer.padding, left = tile.left - layer.padding;
    count line_step = layer.width * layer.inputs;
    count corner = (tile.image * layer.height + top) * line_step + left * layer.inputs;
    for (count channel = 0; channel < layer.inputs; channel += LANES) {
        vector half_way[6][6], d[6], t[6];
        for (int j = 0; j < 6; j++) {
            int has_column = left + j >= 0 && left + j < layer.width;
            UNROLLED for (int i = 0; i < 6; i++) {
                int is_inside = has_column && top + i >= 0 && top + i < layer.height;
                count at = corner + i * line_step + j * layer.inputs + channel;
                d[i] = is_inside ? *(const vector *)(layer.x + at) : (vector){0};
                if (i >= 2 && j >= 2) FETCH(layer.x + at + 4 * line_step);
            }
            to_points(d, t);
            UNROLLED for (int i = 0; i < 6; i++) half_way[i][j] = t[i];
        }
        float *next = to + channel;
        for (int i = 0; i < 6; i++) {
            to_points(half_way[i], t);
            UNROLLED for (int j = 0; j < 6; j++, next += step) *(vector *)next = t[j];
        }
    }
}

/* Write one panel of a tile's outputs, from its products: [POINTS][PANEL]. Fetch those below. */
static void tile_out(const Layer layer, Tile tile, const float *products, count channel) {
    count lines = MIN(4, layer.out_height - tile.top), columns = MIN(4, layer.out_width - tile.left);
    count corner = (tile.image * layer.out_height + tile.top) * layer.out_width + tile.left;
    for (int lane = 0; lane < PANEL; lane += LANES) {
        vector half_way[4][6], m[6], y[4];
        UNROLLED for (int j = 0; j < 6; j++) {
            UNROLLED for (int i = 0; i < 6; i++)
                m[i] = *(const vector *)(products + (6 * i + j) * PANEL + lane);
            from_points(m, y);
            UNROLLED for (int i = 0; i < 4; i++) half_way[i][j] = y[i];
        }
        for (int i = 0; i < lines; i++) {
            from_points(half_way[i], y);
            UNROLLED for (int j = 0; j < 4; j++) {
                count at = (corner + i * layer.out_width + j) * layer.outputs;
                if (j < columns) finish(&layer, y[j], at, channel + lane);
                FETCH(layer.y + at + 4 * layer.out_width * layer.outputs + channel);
            }
        }
    }
}

#define MOST_TILES 48
/* A little more than is needed, so that tiles do not compete for the same places in the cache. */
#define PRODUCTS_OF_A_TILE ((POINTS + 1) * PANEL)

/* From [POINTS][tiles][inputs], the points being `step` apart, to [panels][tiles][POINTS][PANEL]. */
INLINE void multiply_at_points(int panels, const float *at_points, count step, count tiles,
                               count inputs, const float *weights, float *products) {
    count panel_step = POINTS * inputs * PANEL;
    for (int point = 0; point < POINTS; point++, weights += inputs * PANEL) {
        for (count tile = 0; tile < tiles; tile += ROWS) {
            const float *patches[ROWS];
            UNROLLED for (int row = 0; row < ROWS; row++)
                patches[row] = at_points + point * step + (tile + row) * inputs;
            vector sums[ROWS][MOST_VECTORS];
            count next_point = inputs * PANEL + tile / ROWS % panels * panel_step;
            multiply(panels, patches, (Patch){1, inputs, 0}, weights, panel_step, next_point, sums);
            UNROLLED for (int row = 0; row < ROWS; row++)
                UNROLLED for (int v = 0; v < panels * VECTORS; v++) {
                    float *to = products + (v / VECTORS * tiles + tile + row) * PRODUCTS_OF_A_TILE;
                    ((vector *)(to + point * PANEL))[v % VECTORS] = sums[row][v];
                }
        }
    }
}

static void winograd_share(const Layer layer, count first, count tiles, float *at_points, count step,
                           float *products) {
    Tile places[2 * MOST_TILES];
    for (count tile = 0; tile < tiles; tile++) {
        places[tile] = tile_at(&layer, first + tile);
        tile_in(layer, places[tile], at_points + tile * layer.inputs, step);
    }
    count padded = (tiles + ROWS - 1) / ROWS * ROWS;
    for (count channel = 0, panels; channel < layer.outputs; channel += panels * PANEL) {
        panels = PANELS_FOR(layer.outputs - channel);
        const float *weights = layer.weights + channel * POINTS * layer.inputs;
        WITH_CONSTANT(multiply_at_points, panels, at_points, step, padded, layer.inputs, weights,
                      products);
        for (count tile = 0; tile < tiles; tile++)
            for (count panel = 0; panel < panels; panel++)
                tile_out(layer, places[tile], products + (panel * padded + tile) * PRODUCTS_OF_A_TILE,
                         channel + panel * PANEL);
    }
}

/* `weights` is [outputs / PANEL][POINTS][inputs][PANEL], and PANEL divides `inputs` too.
 * Returns 1 if memory ran out.
 */
int winograd(const Layer *layer) {
    count tiles = layer->images * ((layer->out_height + 3) / 4) * ((layer->out_width + 3) / 4);
    /* Wide layers have many weights to fetch, which more tiles must share. */
    count wanted = MIN(MOST_TILES, MAX(ROWS, layer->inputs * 3 / 8));
    count share = share_of(tiles, wanted, layer->threads);
    count step = share * layer->inputs + PANEL;
    count floats = POINTS * step + MOST_PANELS * share * PRODUCTS_OF_A_TILE;
    int failed = 0;
#pragma omp parallel num_threads(layer->threads) reduction(| : failed)
    {
        float *room = calloc(floats + PANEL, sizeof(float));
        float *at_points = aligned(room), *products = at_points + POINTS * step;
        failed = !room;
#pragma omp for
        for (count first = 0; first < tiles; first += share)
            if (room)
                winograd_share(*layer, first, MIN(share, tiles - first), at_points, step, products);
        free(room);
    }
    return failed;
}
