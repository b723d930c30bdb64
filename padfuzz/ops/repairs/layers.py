"""Rewrites of normalizations and activations into simpler ops.

Each docstring is shown to users: see `__init__.py`.
"""

from __future__ import annotations

import numpy as np

from padfuzz.ops.classifier import ONE_AXIS_SINCE
from padfuzz.ops.lrn import DEFAULTS, regions
from padfuzz.ops.repairs.site import BROADCASTS_SINCE, Site, need

_ROOTS = {0.25: (2,), 0.5: (1,), 0.75: (1, 2), 1.0: (0,)}
"""How to raise to LRN's usual values of beta without Pow: the number of square roots in each factor.

For example, x ** 0.75 is sqrt(x) * sqrt(sqrt(x)).
"""


def normalization_as_arithmetic(site: Site) -> None:
    """the BatchNormalization as a Mul and an Add"""
    need(site.op == "BatchNormalization" and site.opset >= BROADCASTS_SINCE)
    need(not site.attrs.get("training_mode"))
    gamma, beta, mean, variance = (
        site.known(name).astype(np.float64).reshape(1, -1, *[1] * (site.x.ndim - 2))
        for name in site.node.inputs[1:]
    )
    factor = gamma / np.sqrt(variance + site.attrs.get("epsilon", 1e-5))
    scaled = site.add("Mul", site.data, site.constant(factor, site.x.dtype))
    site.add("Add", scaled, site.constant(beta - mean * factor, site.x.dtype))


def lrn_as_convolution(site: Site) -> None:
    """the LRN as a Conv over its squares, and a Div"""
    need(site.op == "LRN")
    attrs = DEFAULTS | site.attrs
    dtype = site.x.dtype
    y = site.data
    need(attrs["beta"] in _ROOTS)
    weights = regions(attrs["size"], site.size(1)) * attrs["alpha"] / attrs["size"]
    squares = site.add("Mul", y, y)
    kernel = site.constant(weights.reshape(*weights.shape, *[1] * (site.x.ndim - 2)), dtype)
    bias = site.constant(np.full(len(weights), attrs["bias"]), dtype)
    roots = [site.add("Conv", squares, kernel, bias)]  # Each further entry is the root of the one before.
    for count in _ROOTS[attrs["beta"]]:
        while len(roots) <= count:
            roots.append(site.add("Sqrt", roots[-1]))
        y = site.add("Div", y, roots[count])


def softmax_of_a_matrix(site: Site) -> None:
    """its input flattened to a matrix, as its opset defines it"""
    need(site.op == "Softmax" and BROADCASTS_SINCE <= site.opset < ONE_AXIS_SINCE and site.x.ndim > 2)
    rows = site.again(site.add("Flatten", site.data, axis=site.attrs.get("axis", 1) % site.x.ndim), axis=1)
    site.add("Reshape", rows, site.add("Shape", site.data))


def slope_as_arithmetic(site: Site) -> None:
    """the activation as the difference of two Relus"""
    need(site.op in ("LeakyRelu", "PRelu") and site.opset >= BROADCASTS_SINCE and site.x.dtype.kind == "f")
    slope = site.operand(1) or site.constant(np.float32(site.attrs.get("alpha", 0.01)), site.x.dtype)
    below = site.add("Relu", site.add("Mul", site.data, site.constant(-1, site.x.dtype)))
    site.add("Sub", site.add("Relu", site.data), site.add("Mul", below, slope))
