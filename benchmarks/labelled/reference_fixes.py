"""Small fixes to onnx.reference 1.24.0, one for each mistake in its code. They are applied only in memory."""

from __future__ import annotations

import contextlib
import importlib
import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple


class Edit(NamedTuple):
    """A replacement of text in a module of `onnx.reference.ops`."""

    module: str
    old: str
    new: str


_UNIT_POOL = "_op_common_pool"  # MaxPool takes this path where all strides and dilations are 1.

FIXES: dict[str, list[Edit]] = {
    "pad-order": [
        Edit(
            _UNIT_POOL,
            "pad_top, pad_bottom, pad_left, pad_right = pads",
            "pad_top, pad_left, pad_bottom, pad_right = pads",
        )
    ],
    "pads-at-other-ranks": [
        Edit(
            _UNIT_POOL,
            "pad_shape = pads\n            x_shape = x.shape[2:]\n            padded = x",
            "sides = np.reshape(pads, (2, -1)).T; pad_shape = sides.sum(axis=1)\n"
            "            padded = np.pad(x, ((0, 0), (0, 0), *sides), constant_values=np.nan)\n"
            "            x_shape = padded.shape[2:]",
        )
    ],
    "ceil-counts-pads-twice": [
        Edit(_UNIT_POOL, "[i] + pad_shape[i] - effective_kernel", "[i] - effective_kernel")
    ],
    "same-at-other-ranks": [
        Edit(_UNIT_POOL, "pad_right = pad_shape[1] // 2", "pad_right = 0"),
        Edit(_UNIT_POOL, "pad_left = pad_shape[1] - pad_right", "begins = [p - p // 2 for p in pad_shape]"),
        Edit(_UNIT_POOL, "pad_left = pad_shape[1] // 2", "pad_left = 0"),
        Edit(_UNIT_POOL, "pad_right = pad_shape[1] - pad_left", "begins = [p // 2 for p in pad_shape]"),
        Edit(
            _UNIT_POOL,
            "padded,\n                ((0, 0), (0, 0), (pad_top, pad_bottom), (pad_left, pad_right)),",
            "padded, ((0, 0), (0, 0), *((b, p - b) for b, p in zip(begins, pad_shape))),",
        ),
    ],
    "integer-padding": [
        Edit(
            _UNIT_POOL,
            "kernel_shape = list(kernel_shape)",
            "kernel_shape = list(kernel_shape); dtype = x.dtype; x = x.astype(np.float64)",
        ),
        Edit(
            _UNIT_POOL,
            "return res\n        return (res,)",
            "return res[0].astype(dtype), res[1]\n        return (res.astype(dtype),)",
        ),
    ],
    "indices-unravelled-by-output": [
        Edit(_UNIT_POOL, "_get_indices(arg, out_shape)", "_get_indices(arg, kernel_shape)")
    ],
    "indices-per-plane": [
        Edit(
            _UNIT_POOL,
            "z[shape] = new_arg",
            "z[shape] = new_arg + (shape[0] * x_shape[1] + shape[1]) * np.prod(x_shape[2:])",
        )
    ],
    "indices-pick-padding": [
        Edit(_UNIT_POOL, "np.argmax(window_vals_min)", "np.argmax(window_vals == no_nan.max())")
    ],
    "indices-storage-order": [
        Edit(
            _UNIT_POOL, "indices=len(self.output) > 1,", "indices=len(self.output) > 1 and 1 + storage_order,"
        ),
        Edit(
            _UNIT_POOL,
            "_get_index(coordinates, x_shape[2:])",
            "_get_index(*(v[:: -1 if indices == 2 else 1] for v in (coordinates, x_shape[2:])))",
        ),
    ],
    "indices-under-same": [
        Edit(
            _UNIT_POOL,
            "        res = _pool(",
            "        if auto_pad.startswith('SAME'):\n"
            "            new_pads[:, 0] = [(p + (auto_pad == 'SAME_LOWER')) // 2 for p in pad_shape]\n"
            "        res = _pool(",
        )
    ],
    "same-lower-count": [
        Edit(
            "op_max_pool",
            "np.floor(input_spatial_shape[i] / strides[i])",
            "np.ceil(input_spatial_shape[i] / strides[i])",
        )
    ],
    "same-lower-side": [Edit("op_max_pool", "= pad_i // 2", "= (pad_i + (auto_pad == 'SAME_LOWER')) // 2")],
    "average-1-divisor": [
        Edit(
            "op_average_pool",
            "count_include_pad,\n            x,",
            "count_include_pad or 0,\n            x,",
        )
    ],
    "ceil-overhang": [
        Edit("op_pool_common", "[dim] += extra_pad // 2", "[dim] += 0"),
        Edit("op_pool_common", "+= extra_pad - extra_pad // 2", "+= extra_pad"),
    ],
    "transposed-group-bias": [
        Edit("op_conv_transpose", "B=B,", "B=None if B is None else np.split(B, group)[group_id],")
    ],
    "transposed-group-weights": [
        Edit("op_conv_transpose", "group_id * num_output_channels // group :", "group_id * k :"),
        Edit("op_conv_transpose", "* num_output_channels\n                    // group,", "* k,"),
    ],
    "transposed-output-shape": [
        Edit(
            "op_conv_transpose",
            "if pads is None and auto_pad",
            "if output_shape is pads is None and auto_pad",
        )
    ],
    "integer-zero-point-rank": [
        Edit("op_conv_integer", "(1, 2, 3))", "tuple(range(1, W.ndim)))"),
    ],
    "quantized-scale-rank": [Edit("op_qlinear_conv", "(0, 2, 3))", "(0, *range(2, x.ndim)))")],
    "batch-normalization-9": [Edit("op_batch_normalization", "if momentum is None:", "if True:")],
    "resize-rounding": [
        Edit("op_resize", "return x_ori, is_extrapolated", "return np.round(x_ori, 9), is_extrapolated")
    ],
}
"""By the name of the mistake. Each fix stands alone, so any of them can be applied together."""


def _functions(namespace: dict[str, Any], module: str) -> Iterator[tuple[str, FunctionType]]:
    """The functions and methods that this module defines, by their qualified names."""
    for value in namespace.values():
        members = vars(value).values() if inspect.isclass(value) else [value]
        for member in members:
            if inspect.isfunction(member) and member.__module__ == module:
                yield member.__qualname__, member


@contextlib.contextmanager
def applied(names: Iterable[str]) -> Iterator[None]:
    """Applies these fixes to the imported onnx.reference, by exchanging the code of its functions."""
    edits_by_module = defaultdict(list)
    for name in names:
        for edit in FIXES[name]:
            edits_by_module[f"onnx.reference.ops.{edit.module}"].append(edit)
    with contextlib.ExitStack() as undo:
        for module_name, edits in edits_by_module.items():
            module = importlib.import_module(module_name)
            source = inspect.getsource(module)
            for edit in edits:
                if edit.old not in source:
                    raise SystemExit(f"The fixes are for onnx 1.24.0: {module_name} has no {edit.old!r}.")
                source = source.replace(edit.old, edit.new)
            namespace: dict[str, Any] = {"__name__": module_name}
            exec(source, namespace)
            fixed = dict(_functions(namespace, module_name))
            for qualified_name, function in _functions(vars(module), module_name):
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = fixed[qualified_name].__code__
        yield
