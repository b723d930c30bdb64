"""Rewrites of one node that keep its meaning, by which `audit` works around a target's fault.

A rewrite is a function of a `Site`. It raises `Unsuitable`, through `need`, if it does not apply, and
otherwise adds the nodes that replace the site's. Its docstring is what users are told was changed, as in
"with its shape written out". No rewrite is trusted: the interpreter checks each result.
"""

from padfuzz.ops.repairs import general, layers, pads, quantized, resizes, windows
from padfuzz.ops.repairs.site import Rewrite

REWRITES: tuple[Rewrite, ...] = (
    windows.explicit_pads,
    windows.pad_moved_in,
    windows.defaults_written_out,
    general.constant_at_full_rank,
    general.shape_written_out,
    general.constants_copied,
    resizes.sizes_written_out,
    windows.padding_moved_out,
    pads.crop_as_later_slice,
    pads.crop_as_slice,
    windows.cropped_afterwards,
    windows.bias_added_afterwards,
    layers.normalization_as_arithmetic,
    layers.softmax_of_a_matrix,
    windows.indices_looked_up,
    pads.pad_without_pad,
    windows.idle_dilation,
    windows.idle_storage_order,
    general.kept_apart,
    general.kept_apart_by_gather,
    general.computed_in_float,
    quantized.dequantized_by_arithmetic,
    layers.slope_as_arithmetic,
    layers.lrn_as_convolution,
    resizes.resize_without_resize,
    windows.one_node_per_group,
    quantized.convolved_in_float,
)
"""Every rewrite, in the order in which they are tried. Those that change least come first."""
