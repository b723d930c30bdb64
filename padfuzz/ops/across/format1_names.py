"""The English names under which format 1 stored features. This table never changes."""

NAMES = {
    "indices": "Indices",
    "zero_point": "zero point",
    "weight_zero_point": "weight zero point",
    "input_channels": "input channels",
    "output_channels": "output channels",
    "pad_mode": "Pad mode",
    "pad_value": "Pad value",
    "pad_axes": "Pad axes",
    "pad_amounts": "Pad amounts",
    "pad_on_planes": "Pad on batch or channels",
    "pad_computed": "computed pads",
    "output_use": "Pad output",
    "shape_has_zero": "0 in the shape",
    "shape_has_minus_one": "-1 in the shape",
    "longest_axis": "longest axis",
    "symbolic": "symbolic dimensions",
    "declared": "declared shapes",
    "last_window_past_input": "a rounded-up last window that starts past the input",
    "stride_leaves_rest": "a stride that does not divide the padded input",
    "uneven_pads": "uneven pads",
    "stride_above_kernel": "a stride larger than the kernel",
    "pad_reaches_kernel": "a pad at least as large as the kernel",
    "dilated_kernel": "a dilated kernel of more than one tap",
    "pad_wider_than_input": "a pad wider than the input",
    "crop_and_pad": "a crop and a pad on one axis",
    "pads_differ": "pads that differ between axes",
    "kernels_differ": "kernel sizes that differ between axes",
    "strides_differ": "strides that differ between axes",
    "dilations_differ": "dilations that differ between axes",
    "pads_add_up": "the Pad's and its own pads adding up to the kernel's size",
    "begin_pad": "a pad at the beginning",
    "end_pad": "a pad at the end",
    "begin_crop": "a crop at the beginning",
    "end_crop": "a crop at the end",
    "window_above_input": "a window larger than the input",
    "several_windows": "more than one window",
    "windows_overlap": "overlapping windows",
    # The values of features.
    "all0": "all 0",
    "all1": "all 1",
    "gt0": "above 0",
    "gt1": "above 1",
    "lt8": "below 8",
    "ge8": "8 or more",
    "nonzero": "not 0",
    "nonfinite": "not finite",
    "both_signs": "of both signs",
    "once": "used once",
    "exposed": "also a graph output",
}
"""By id. Any other feature or value was stored under its id."""
LEADS = ("Pad", "Reshape")
"""The ops that format 1 could describe before a trigger's main op."""
WINDOWS = ("MaxPool", "AveragePool", "LpPool", "Conv", "ConvTranspose", "ConvInteger", "QLinearConv")
"""Beside the main op, one of these stood for any of them."""
COLUMNS = (
    *("any", "1-D", "2-D", "3-D", "opset ≤ 10", "opset 11-21", "opset ≥ 22"),
    *("float32", "float16", "float64", "8-bit", "symbolic", "fed constants"),
    *("pads", "uneven pads", "SAME", "VALID", "ceil_mode", "count_include_pad", "strides", "dilations"),
    *("groups", "Indices", "after a Pad", "Pad mode", "Pad value", "Pad crops", "Pad axes", "computed pads"),
    *("allowzero", "empty"),
)
"""The first columns of the coverage table. A report names a pair of them in this order."""
