"""The meaning of Col2Im: https://onnx.ai/onnx/operators/onnx__Col2Im.html

The blocks lie in the image as the windows of a convolution do. Each column of the input holds one block, and
is added into its place. The text does not say what becomes of overlapping blocks, but refers to PyTorch's
fold, which adds them, as the node tests do.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from padfuzz.model.case import Node
from padfuzz.model.plan import Shape
from padfuzz.ops.core.grid import grid_of, product, sharpened
from padfuzz.ops.core.semantics import Semantics
from padfuzz.ops.core.values import Grid, Undefined, Unknown, Value, affordable, require, unjudged, widened
from padfuzz.ops.window.taps import tap_offsets

LEAST_IMAGE_AXES = 2
"""The text asks for so many. Shape inference takes one too, so such a model is not called invalid."""


def block_offsets(sem: Semantics, node: Node, shape: Shape, image: Shape, block: Shape) -> np.ndarray:
    """Where in a flattened image each element of each block lies, with the shape (elements, blocks).

    `shape` is the input's. An element in the padding has the image's size as its offset.
    """
    require(len(shape) == 3, "Col2Im takes an input of 3 axes")
    require(min(image, default=0) >= 0, "image_shape may have no negative size")
    axes = sem.axes(node, image, block)
    if len(image) < LEAST_IMAGE_AXES:
        raise Unknown("Col2Im with one spatial axis")
    if 0 in shape:
        raise Undefined("zero-size")
    require(shape[1] % math.prod(block) == 0, "the input's rows must be a multiple of a block's elements")
    require(shape[2] == math.prod([axis.windows for axis in axes]), "the input needs a column for each block")
    affordable((shape[0], shape[1] // math.prod(block), *image))
    return tap_offsets(axes)


def into_image(x: np.ndarray, offsets: np.ndarray, image: Shape, *, add: bool = True) -> np.ndarray:
    """Adds the columns into an image of zeros. Without `add`, a later block replaces an earlier one."""
    planes = x.size // offsets.size
    room = math.prod(image) + 1  # One further element takes what falls into the padding.
    at = np.arange(planes)[:, None, None] * room + offsets
    y = np.zeros(planes * room, x.dtype)
    if add:
        np.add.at(y, at.ravel(), x.ravel())
    else:
        y[at.swapaxes(1, 2).ravel()] = x.reshape(at.shape).swapaxes(1, 2).ravel()
    return y.reshape(planes, room)[:, :-1].reshape(len(x), -1, *image)


def col2im(sem: Semantics, node: Node, x: Value, image_shape: Value, block_shape: Value) -> list[Value]:
    """Evaluates Col2Im."""
    image = tuple(image_shape.array.tolist())
    offsets = block_offsets(sem, node, x.array.shape, image, tuple(block_shape.array.tolist()))
    fold = partial(into_image, offsets=offsets, image=image)
    terms = int(fold(np.ones((1, *offsets.shape), np.int64)).max())
    if terms <= 1:
        return [x.moved(fold)]
    dtype = x.array.dtype
    if dtype.kind == "b":
        raise Unknown("a sum of booleans")
    wide = x.array.astype(np.float64)
    inherited = None if x.tolerance is None else fold(x.tolerance)
    if dtype.kind == "f":
        # Only finite terms are rounded. If they can overflow, they can also turn an infinity into a NaN.
        magnitude = fold(np.where(np.isfinite(wide), np.abs(wide), 0))
        y = widened(sem.rounded(fold(wide), magnitude, terms, dtype), inherited)
        return [sharpened(y, product(grid_of(x), Grid(1, terms)))]
    # A sum of integers that leaves the type on the way may wrap around or saturate.
    limits = np.iinfo(dtype)
    overflows = (fold(np.maximum(wide, 0)) > limits.max) | (fold(np.minimum(wide, 0)) < limits.min)
    if overflows.any():
        sem.notes.add("float-sum")
        inherited = unjudged(inherited, overflows, overflows.shape)
    return [Value(fold(x.array), inherited)]
