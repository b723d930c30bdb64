"""What a title calls a set of a feature's values, in the words of a bug report."""

_AXES = "given negative int32"
_NOT_ZERO = "other lowest -inf inf"

PHRASES: dict[str, dict[str, str]] = {
    "data": {
        "negative mixed": "negative inputs",
        "mixed": "inputs of both signs",
        "empty": "an empty input",
        "nonfinite": "inf or NaN inputs",
    },
    "constants": {"input": "an operand that is a graph input", "node": "Constant nodes"}
    | {"initializer node": "constant operands"},
    "longest_axis": {"ge8": "an axis of 8 or more"},
    "auto_pad": {
        "SAME_UPPER SAME_LOWER": "auto_pad SAME",
        "VALID SAME_UPPER SAME_LOWER": "auto_pad set",
        "absent NOTSET": "explicit pads",
        "absent NOTSET VALID": "no SAME padding",
    },
    "padding": {"some": "pads", "absent all0": "no pads"},
    "strides": {"absent all1": "strides of 1"},
    "dilations": {"absent all1": "dilations of 1", "all1 gt1": "dilations given"},
    "group": {"absent 1": "one group"},
    "ceil_mode": {"absent 0": "ceil_mode 0"},
    "count_include_pad": {"absent 0": "count_include_pad 0"},
    "storage_order": {"absent 0": "storage_order 0"},
    "input_channels": {"gt1": "several input channels", "1": "one input channel per group"},
    "output_channels": {"gt1": "several output channels"},
    "p": {"1 3 4": "p other than 2"},
    "zero_point": {
        "0 nonzero per_channel": "an input zero point",
        "nonzero per_channel": "a zero point not 0",
    },
    "weight_zero_point": {
        "0 nonzero per_channel": "a weight zero point",
        "nonzero per_channel": "a weight zero point not 0",
        "per_channel": "a weight zero point per channel",
    },
    "qdq_zeros": {"nonzero differing": "a zero point not 0", "0 nonzero": "equal zero points"},
    "qdq_scales": {"1 other": "equal scales", "other differing": "a scale other than 1"},
    "pad_mode": {"absent constant": "constant mode", "edge reflect wrap": "a Pad mode other than constant"},
    "pad_value": {
        "absent 0": "a Pad of 0",
        "absent 0 -0": "a Pad of 0",
        "-inf inf": "an infinite Pad value",
        "other -inf inf": "a Pad value other than 0",
        _NOT_ZERO: "a Pad value other than 0",
        f"0 -0 {_NOT_ZERO}": "a Pad value given",
    },
    "pad_axes": {_AXES: "Pad's axes given", "negative": "negative Pad axes"},
    "pad_amounts": {
        "negative both_signs": "negative pads",
        "negative": "negative pads",
        "both_signs": "pads of both signs",
    },
    "resize_axes": {"given negative": "axes given", "negative": "negative axes"},
    "resize_sizes": {"yes": "sizes given", "no": "scales given"},
    "resize_direction": {
        "up both": "upscaling",
        "down both": "downscaling",
        "up down both": "a change of size",
    },
    "resize_mode": {"absent nearest": "mode nearest"},
    "keep_aspect_ratio_policy": {"not_larger not_smaller": "a kept aspect ratio"},
    "slice_starts": {"beyond": "a start outside the axis", "negative": "a negative start"},
    "slice_ends": {"beyond": "an end outside the axis", "negative": "a negative end"},
    "clip_min": {"0 gt0 negative": "a Clip min given"},
    "clip_max": {"0 gt0 negative": "a Clip max given"},
    "constant_rank": {"higher": "a constant of higher rank", "equal higher": "a constant of full rank"},
    "constant_along": {
        "width height batch": "a constant along another axis than the channels",
        "width height batch full": "a constant that is not per channel",
        "channels width height batch full": "a constant of several cells",
    },
    "swapped": {"yes": "the constant as first operand"},
}
"""By the id of a feature, then by its values. A phrase fits if it has every value with which a fault was
seen, and none that is harmless. So a value that was not tried does not spoil it."""
