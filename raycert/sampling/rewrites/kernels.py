# mypy: ignore-errors
"""Triton kernels for dense channels-last tensors. A NaN that goes in comes out."""

import triton
import triton.language as tl


@triton.jit
def _finish(y, residual, out, at, inside, RELU: tl.constexpr):
    if residual is not None:
        y += tl.load(residual + at, inside).to(tl.float32)
    if RELU:
        y = tl.where(y < 0, 0.0, y)
    tl.store(out + at, y, inside)


@triton.jit
def _nearest_tf32(x):
    # The matrix units drop the last 13 bits, which would shrink every layer's output a little.
    rounded = ((x.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
    return tl.where(x == x, rounded, x)


@triton.jit
def finish(y, bias, residual, size, K: tl.constexpr, RELU: tl.constexpr, TILE: tl.constexpr):
    """In place, `y = relu(y + bias + residual)` over K channels."""
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    total = tl.load(y + at, at < size).to(tl.float32) + tl.load(bias + at % K).to(tl.float32)
    _finish(total, residual, y, at, at < size, RELU)


@triton.jit(do_not_specialize=["pixels"])
def convolve(
    x,
    weight,
    bias,
    residual,
    out,
    pixels,
    C: tl.constexpr,  # input channels, height and width
    H: tl.constexpr,
    W: tl.constexpr,
    K: tl.constexpr,  # the output's
    P: tl.constexpr,
    Q: tl.constexpr,
    SIDE: tl.constexpr,  # of the square kernel
    STRIDE: tl.constexpr,
    PADDING: tl.constexpr,
    RELU: tl.constexpr,
    TF32: tl.constexpr,
    TILE_PIXELS: tl.constexpr,
    TILE_K: tl.constexpr,
    TILE_TERMS: tl.constexpr,
):
    """`out = relu(conv(x) + bias + residual)`, as a product of patches and weights."""
    TERMS: tl.constexpr = SIDE * SIDE * C
    tiles = tl.cdiv(K, TILE_K)
    pixel = tl.program_id(0) // tiles * TILE_PIXELS + tl.arange(0, TILE_PIXELS)[:, None]
    k = tl.program_id(0) % tiles * TILE_K + tl.arange(0, TILE_K)[None, :]
    top = pixel // Q % P * STRIDE - PADDING
    left = pixel % Q * STRIDE - PADDING
    corner = x + ((pixel // (P * Q) * H + top) * W + left) * C

    y = tl.zeros((TILE_PIXELS, TILE_K), tl.float32)
    for start in range(0, TERMS, TILE_TERMS):
        term = start + tl.arange(0, TILE_TERMS)
        if C % TILE_TERMS == 0:
            tap = start // C
            channel = tl.multiple_of(start % C, TILE_TERMS) + tl.arange(0, TILE_TERMS)[None, :]
        else:
            tap = (term // C)[None, :]
            channel = (term % C)[None, :]
        down, across = tap // SIDE, tap % SIDE
        inside = (pixel < pixels) & (down < SIDE)
        if PADDING > 0:
            inside &= (top + down >= 0) & (top + down < H)
            inside &= (left + across >= 0) & (left + across < W)
        patches = tl.load(corner + (down * W + across) * C + channel, inside, 0.0)
        term = term[:, None]
        weights = tl.load(weight + k * TERMS + term, (k < K) & (term < TERMS), 0.0)
        if TF32:
            y = tl.dot(_nearest_tf32(patches), _nearest_tf32(weights), y, input_precision="tf32")
        else:
            y = tl.dot(patches, weights, y, input_precision="ieee")
    y += tl.load(bias + k, k < K).to(tl.float32)
    _finish(y, residual, out, pixel * K + k, (pixel < pixels) & (k < K), RELU)
