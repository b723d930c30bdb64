"""The short words that a title has for some ops and for the misreadings, and what it may leave out.

A misreading that is not listed gets "behaves as if" and its docstring.
"""

SHORT_NAMES = {"QuantizeLinear": "Q", "DequantizeLinear": "DQ"}
"""What these ops are called in a title that has no room for their names."""
WITHOUT_THE_OP = {
    "Pad mode": "mode",
    "Pad value": "fill value",
    "Pad axes": "axes",
    "Pad's axes input": "axes given",
}
"""By the words of a feature that name its op, those for a sentence that is about no other op."""
IMPLIED_BY_CONDITIONS = {
    "empty_result": ("pad_amounts",),
    "uneven_pads": ("padding",),
    "pads_differ": ("padding",),
    "only_begin_pads": ("padding",),
    "only_end_pads": ("padding",),
    "pad_reaches_kernel": ("padding",),
    "pad_wider_than_input": ("padding",),
    "pads_add_up": ("padding",),
    "window_in_padding": ("padding", "kernel"),
    "odd_total_padding": ("padding",),
    "last_window_overhangs": ("strides",),
    "negative_same": ("auto_pad", "strides", "kernel"),
    "strided_unit_kernel": ("strides", "kernel"),
    "stride_leaves_rest": ("strides",),
    "same_leaves_rest": ("strides",),
    "stride_above_kernel": ("strides",),
    "strides_differ": ("strides",),
    "dilated_kernel": ("dilations", "block_dilations", "block_elements"),
    "dilations_differ": ("dilations",),
    "crop_and_pad": ("pad_amounts",),
    "crop_above_length": ("pad_amounts",),
    "resize_before_start": ("resize_direction",),
    "resize_to_one": ("resize_direction",),
    "constant_enlarges": ("constant_along", "constant_rank"),
    "constant_fits_channels": ("constant_along",),
    "constant_fits_last": ("constant_along",),
    "split_remainder": ("split_parts",),
    "split_uneven": ("split_parts",),
    "concat_empty_across": ("data",),
    "flatten_no_rows": ("data",),
    "flatten_no_columns": ("data",),
    "ragged_groups": ("group", "output_channels"),
    "unpool_no_default": ("padding", "unpool_output_shape"),
    "min_above_max": ("clip_min", "clip_max"),
    "min_above_earlier_max": ("clip_min", "clip_max"),
    "max_below_earlier_min": ("clip_min", "clip_max"),
}
"""By the id of a condition, the features that go without saying beside it."""
IMPLIED_BY_MISREADINGS = {
    "ignored-plane-scales": ("upsample_planes", "resize_planes"),
    "ignored-crops": ("pad_amounts",),
    "ignored-pad-axes": ("pad_unsorted",),
    "ignored-pad-value": ("pad_value",),
    "ignored-allowzero": ("shape_has_zero",),
    "cast-saturates": ("cast_to_integer",),
}
"""By the name of a misreading, the features that only let it make a difference, and so go without saying."""
BROUGHT_ABOUT_BY = {
    "cast_to_integer": "data",
    "bias": "qdq_scales",
    "pad_unsorted": "pad_on_planes",
    "flatten_moves_zero": "data",
    "qdq_half_scales": "dtype",
    "slice_huge_starts": "slice_starts",
    "slice_huge_ends": "slice_ends",
}
"""By the id of a feature, another that a fault which needs it seems to need too, but which is only a means.

A sign makes an integer overflow, and a scale takes a bias off the grid of the sums. With axes out of order,
the axis that is padded decides only where a misplaced pad lands. A 0 in an output's shape needs an empty
input, and before opset 23 a scale has the data's type. If the first feature can have narrower
words (see `Feature.exactly`), this holds only where it has them.
"""
RARE_CONDITIONS = {
    "constant_fits_channels",
    "constant_fits_last",
    "lowest_input",
    "lowest_maximum",
    "ragged_groups",
    "slice_half",
    "slice_odd_axis",
    "unpool_no_default",
    "window_in_padding",
}
"""The ids of conditions that an exporter may write, but that few models meet."""
BETWEEN_TWINS = frozenset({"epsilons_differ", "split_counts_differ"})
"""The ids of the features that compare a step with a parallel one, and so say what that is there for."""
CHOOSE_A_PATH = frozenset({"spaced"})
"""The ids of conditions by which a runtime picks other code. No misreading implies them."""
NEARLY_ALWAYS = {
    "kernel": {"gt1"},
    "data": {"positive"},
    "pad_amounts": {"positive"},
    "resize_direction": {"up", "down"},
    "slice_axes": {"given"},
    "split_parts": {"2", "gt2"},
    "blocksize": {"2"},
}
"""By the id of a feature, values that cover nearly all real layers. A fault that has them all is no rarer."""
OF_SAME_PADDING = {
    "pad_reaches_kernel": "a SAME pad >= the kernel size",
    "pad_wider_than_input": "a SAME pad wider than the input",
}
"""By the id of a condition, its words where auto_pad makes the pads. A reader finds none in such a model."""
OFTEN_GIVEN = {
    "clip_min",
    "clip_max",
    "resize_sizes",
    "split_lengths",
    "unpool_output_shape",
    "zero_point",
    "weight_zero_point",
}
"""The ids of features of an optional input that many models have, whose values have no "given" among them."""
ABOUT_RANKS = {"rank", "constant_rank", "weight_rank", "image_rank", "matmul_vector", "channel_scales"}
"""The ids of the features that limit the rank of some operand."""
ABOUT_TYPES = {
    "dtype",
    "cast_to_integer",
    "center_narrow_shape",
    "grid_own_type",
    "operand_type",
    "own_types",
    "qdq_half_scales",
    "qdq_type",
    "qdq_types_differ",
    "weight_type",
}
"""The ids of the features that limit the element type of some operand."""
CHOOSE_AN_AXIS = {"concat_axis", "split_axis"}
"""The ids of the features that say only along which axis an op works."""
FURTHER_OUTPUTS = {"indices": "Indices"}
"""By the id of the feature that asks for it, the spec's name for an op's second output."""
BESIDE_WEIGHTS = {"qdq_zeros": "zero point", "qdq_scales": "scale"}
"""By the id of a feature of the activations, the noun in its words that quantized weights have too."""
QUANTIZED_WEIGHTS = "weight_type"
"""The id of the feature that says whether a step's weights are quantized."""
RARELY_SIMPLEST = {
    "strides": "gt1",
    "constant_along": "channels",
    "pad_amounts": "positive",
    "qdq_scales": "other",
    "weight_zeros": "nonzero",
    "softmax_axis": "-1",
}
"""By the id of a feature, a value that real layers have as often as its simplest.

If a fault is gone with that value, the simplest one is a condition, as in "with strides of 1".
"""
ONE_MODE_FOR_ALL = {
    "resize-as-half-pixel": ("resize_transform", "half_pixel"),
    "resize-as-asymmetric": ("resize_transform", "asymmetric"),
    "nearest-as-round-prefer-floor": ("nearest_mode", "round_prefer_floor"),
    "nearest-as-floor": ("nearest_mode", "floor"),
    "nearest-as-round-prefer-ceil": ("nearest_mode", "round_prefer_ceil"),
    "nearest-as-ceil": ("nearest_mode", "ceil"),
    "grid-ignored-padding": ("grid_padding", "zeros"),
    "grid-always-border": ("grid_padding", "border"),
    "grid-always-linear": ("grid_mode", "linear"),
    "grid-always-nearest": ("grid_mode", "nearest"),
    "ignored-pad-mode": ("pad_mode", "constant"),
    "pad-mode-as-edge": ("pad_mode", "edge"),
}
"""By the name of a misreading, the id of a feature with several modes, and the mode that is used instead.

A target may well know some of the other modes, so a title names those that it was seen to mistake.
"""
PREDICATES = {
    "ignored-pads": "ignore pads",
    "interleaved-pads": "read pads as begin, end, begin, end",
    "swapped-pads": "swap the begin and end pads",
    "averaged-pads": "average uneven pads",
    "begin-pads-twice": "use the begin pads on both sides",
    "end-pads-twice": "use the end pads on both sides",
    "reversed-pad-axes": "read pads in reverse axis order",
    "same-as-valid": "add no padding for auto_pad=SAME_*",
    "same-lower-as-upper": "treat SAME_LOWER as SAME_UPPER",
    "same-sides-swapped": "swap SAME_UPPER and SAME_LOWER",
    "ignored-dilations": "ignore dilations",
    "ignored-strides": "ignore strides",
    "pads-default-to-one": "default pads to 1 instead of 0",
    "same-ignores-dilations": "ignore dilations when computing SAME padding",
    "same-ignores-strides": "ignore strides when computing SAME padding",
    "same-lower-rounds-down": "round the output size down for SAME_LOWER",
    "ignored-ceil-mode": "ignore ceil_mode",
    "always-ceil-mode": "round the output size up instead of down",
    "strides-default-to-kernel": "default strides to the kernel size instead of 1",
    "kept-last-window": "keep a last ceil_mode window that starts past the input",
    "overhang-on-both-sides": "shift its windows if ceil_mode's last one overhangs by 2 or more",
    "dilations-widen-kernel": "read the elements that dilations should skip",
    "pads-counted-twice": "count pads twice in the output size",
    "ignored-storage-order": "ignore storage_order",
    "max-pads-with-zero": "treat padding as 0 instead of -inf",
    "lowest-for-minus-infinity": "return the lowest finite value instead of -inf",
    "max-pads-with-lowest": "return the lowest finite value for -inf next to padding",
    "indices-per-plane": "restart Indices from 0 in each batch and channel",
    "padding-always-counted": "count positions outside the input in the divisor",
    "padding-never-counted": "ignore count_include_pad=1",
    "dilated-divisor": "divide by the dilated kernel's extent",
    "ignored-p": "ignore p, using 2",
    "norm-of-mean": "average the powers instead of adding them",
    "mean-pads-with-integer-zero": "pad with the integer 0, not the zero point",
    "zero-point-before-rounding": "add the zero point before rounding instead of after",
    "norm-without-abs": "omit the absolute value",
    "flipped-kernel": "flip the kernel",
    "strided-before-padded": "apply strides before pads for a kernel of size 1",
    "bias-at-scale-of-sums": "ignore the bias scale, assuming x_scale * w_scale",
    "bias-rounded-to-sums": "round a float bias to a multiple of x_scale * w_scale",
    "ignored-bias": "ignore the bias",
    "ignored-output-shape": "use pads as given instead of deriving them from output_shape",
    "output-shape-without-pads": "crop only the end for output_shape instead of deriving pads",
    "ignored-output-padding": "ignore output_padding",
    "output-shape-crops-the-end": "crop output_shape's odd element at the wrong end",
    "integer-conv-pads-with-zero": "fill padding with 0 instead of the zero point",
    "same-shape-copied": "copy the input whenever its shape is unchanged",
    "same-length-copied": "skip an axis whose length is unchanged",
    "lone-cell-at-minus-half": "sample at -0.5, not 0, for pytorch_half_pixel and output length 1",
    "ignored-exclude-outside": "ignore exclude_outside",
    "ignored-roi": "ignore roi",
    "ignored-antialias": "ignore antialias",
    "ignored-cubic-coefficient": "ignore cubic_coeff_a",
    "ignored-aspect-ratio": "ignore keep_aspect_ratio_policy",
    "grid-huge-at-start": "read a huge coordinate as -1",
    "grid-cubic-clamped-on-all-axes": "clamp all coordinates of a cubic border sample if one is outside",
    "grid-cubic-clamped": "clamp coordinates before cubic interpolation",
    "grid-integer-weights": "cast interpolation weights to the integer input type",
    "grid-ignored-align-corners": "ignore align_corners=1",
    "grid-always-aligned": "ignore align_corners=0",
    "grid-reflected-at-centres": "reflect about the outermost pixel centres despite align_corners=0",
    "grid-tie-away": "round ties away from 0 instead of to even",
    "grid-tie-up": "round ties up instead of to even",
    "grid-catmull-rom": "use the cubic coefficient -0.5 instead of -0.75",
    "grid-axes-reversed": "read grid coordinates in reverse order",
    "grid-of-first-image": "use the first image's grid for the whole batch",
    "roi-max-from-zero": "return 0 instead of a negative maximum",
    "roi-default-ratio-1": "default sampling_ratio to 1 instead of 0",
    "roi-default-ratio-2": "default sampling_ratio to 2 instead of 0",
    "roi-adaptive-as-1": "treat sampling_ratio=0 as 1",
    "roi-adaptive-as-2": "treat sampling_ratio=0 as 2",
    "roi-ignored-ratio": "ignore sampling_ratio",
    "roi-default-unshifted": "default coordinate_transformation_mode to output_half_pixel",
    "roi-shifted-before-16": "apply the half_pixel shift before opset 16",
    "roi-as-half-pixel": "treat output_half_pixel as half_pixel",
    "roi-as-output-half-pixel": "treat half_pixel as output_half_pixel",
    "roi-shifted-first": "shift boxes by 0.5 before scaling them",
    "roi-ignored-scale": "ignore spatial_scale",
    "roi-always-widened": "widen boxes to size 1 under half_pixel",
    "roi-ignored-mode": "ignore mode=max, using avg",
    "roi-max-of-terms": "take the largest bilinear term instead of their sum for mode=max",
    "roi-max-of-neighbours": "skip interpolation for mode=max",
    "roi-ignored-batch-indices": "ignore batch_indices",
    "roi-axes-reversed": "read boxes as [y1, x1, y2, x2]",
    "overlaps-overwritten": "overwrite overlapping blocks instead of adding them",
    "block-channels-innermost": "read rows with the channel as the innermost index",
    "column-major-blocks": "place blocks in column-major order",
    "unpool-indices-per-plane": "read indices per channel, dropping larger ones",
    "unpool-indices-from-plane": "read indices relative to each channel",
    "unpool-ignores-output-shape": "ignore output_shape",
    "unpool-reversed-axes": "read kernel_shape and strides in reverse axis order",
    "truncated-scales": "round scales down to whole numbers",
    "reversed-scales": "read scales in reverse axis order",
    "one-scale-for-all-axes": "apply the first spatial scale to all axes",
    "ignored-plane-scales": "ignore the batch and channel scales",
    "ignored-pad-value": "pad with 0 instead of the given value",
    "ignored-crops": "ignore negative pads",
    "ignored-pad-axes": "ignore the axes input",
    "pad-copied-unless-larger": "copy its input flat whenever no axis grows",
    "reflect-as-symmetric": "repeat the border element in reflect mode",
    "split-default-axis-1": "default axis to 1 instead of 0",
    "cast-saturates": "saturate an integer that does not fit instead of wrapping it",
    "computed-as-add": "compute Add instead",
    "ignored-allowzero": "ignore allowzero",
    "odd-pad-at-the-beginning": "put the odd element of padding at the beginning",
    "crop-start-rounded-up": "round the start of a crop up",
    "crop-start-rounded-to-even": "round the start of a crop to even",
    "not-centered": "change only the end of an axis",
    "sorted-crop-axes": "sort axes without reordering shape",
    "ignored-crop-axes": "ignore axes",
    "crd-as-dcr": "use the DCR channel order instead of CRD",
    "dcr-as-crd": "use the CRD channel order instead of DCR",
    "transposed-blocks": "order each block by columns instead of rows",
    "blocks-only-reshaped": "reshape its input without moving elements",
    "largest-end-is-open": "treat an end of INT_MAX as open-ended for a negative step",
    "axes-inserted-in-turn": "insert its axes one after another",
    "ignored-slice-steps": "ignore steps",
    "slope-by-channel": "broadcast the slope along the channels",
    "ignored-epsilon": "ignore epsilon",
    "gate-as-hard-swish": "compute HardSigmoid(a) * b as HardSwish(a)",
    "hard-swish-as-relu": "compute Relu instead",
    "gelu-always-tanh": "use the tanh approximation despite approximate=none",
    "gelu-never-tanh": "ignore approximate=tanh",
    "overflowing-softplus": "overflow for large inputs, where exp(x) does",
    "ignored-elu-alpha": "ignore alpha",
    "unscaled-celu": "omit the multiplication by alpha",
    "celu-as-elu": "omit the division by alpha, as Elu does",
    "ignored-gemm-alpha": "ignore alpha",
    "ignored-gemm-beta": "ignore beta",
    "ignored-keepdims": "ignore keepdims=0",
    "keepdims-default-0": "default keepdims to 0 instead of 1",
    "ignored-noop": "ignore noop_with_empty_axes",
    "empty-axes-as-noop": "skip the reduction for empty axes instead of reducing all",
    "ignored-axes-operand": "ignore the axes input",
    "ignored-norm-epsilon": "ignore epsilon",
    "epsilon-after-root": "add epsilon after the square root",
    "unbiased-variance": "divide the variance by n - 1 instead of n",
    "scale-per-group": "apply scale and bias per group instead of per channel",
    "group-per-channel": "normalize each channel alone instead of each group",
    "groups-as-group-size": "read num_groups as the channels per group",
    "ignored-layer-axis": "ignore axis, using -1",
    "softmax-as-13": "follow opset 13's definition at earlier opsets",
    "softmax-one-axis": "normalize only one axis before opset 13",
    "softmax-flattened": "normalize all axes from axis on, as before opset 13",
    "softmax-default-last": "default axis to -1 before opset 13",
    "softmax-default-1": "default axis to 1 instead of -1",
}
"""By the name of a misreading, what its op does. Each starts with a verb in its base form."""
