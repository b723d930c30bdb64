"""The named ambiguities: points on which the ONNX spec permits several answers, or gives none.

docs/semantics.md has an example of each, and says what the interpreter accepts.
"""

AMBIGUITIES = {
    "last-window": "With ceil_mode, is a last window that starts past the input kept? Only MaxPool and "
    "AveragePool from opset 22 say that it is dropped.",
    "overhang-divisor": "With ceil_mode and count_include_pad, do positions beyond the end padding count?",
    "empty-window": "A window that holds no input element has no maximum and no mean.",
    "big-pads": "Windows that start in the end padding may or may not be emitted.",
    "negative-same": "When SAME needs less than no padding, where does the first window start?",
    "valid-ceil": "With VALID and ceil_mode, the text rounds down and shape inference rounds up.",
    "same-ceil": "With SAME and ceil_mode, shape inference before opset 22 can add a window.",
    "nan-max": "The maximum of a window that holds a NaN is not given.",
    "zero-times-inf": "A convolution may spread an infinity or a NaN beyond its window.",
    "index-tie": "Any element that holds the window's maximum gives a right index.",
    "column-major": "Does storage_order=1 transpose batch and channel too?",
    "zero-size": "A window op whose input or output has no element is not described.",
    "float-sum": "A sum or a power may overflow, depending on the accumulator.",
    "wide-reflect": "Reflecting further than the input reaches is not described.",
    "crop-order": "With a crop and a pad on one axis, which comes first?",
    "pad-from-nothing": "A mode other than constant has no element left to copy.",
    "pad1-layout": "Pad-1's text and its example order the pads differently.",
    "transpose-split": "How ConvTranspose splits a negative total padding, or an odd one before opset 11, "
    "is not settled.",
    "same-output-padding": "Under SAME, ConvTranspose's output_padding leaves the size alone by the text, "
    "and adds to it by shape inference.",
    "unpool-frame": "Do MaxUnpool's indices address output_shape, or the shape it would have without it?",
    "unpool-clash": "When two values share an index, MaxUnpool may keep either.",
    "crossed-bounds": "Before opset 13, Clip's text does not cover a min above the max.",
    "resize-scale": "Where a scaled size is rounded, is Resize's scale the given one or that of the lengths?",
    "resize-size": "Resize's output size, if float32 rounding or a crop beside scales decides it.",
    "resize-cell": "The spec does not say where in the input some output element of Resize lies.",
    "resize-tie": "Where float rounding can move a coordinate of Resize across a tie, either side is right.",
    "resize-transform": "Resize-10 does not say where an output element lies in the input.",
    "slice-start": "Before opset 13, does a backward Slice from before the first element keep that element?",
    "clip-default": "Is a missing bound of Clip the largest finite number, or no bound?",
    "antialias-border": "Does Resize's stretched filter repeat the border, or leave out what lies beyond?",
    "antialias-scale": "Under align_corners or a crop, which of the two scales stretches Resize's filter?",
    "unscaled-axis": "Does tf_half_pixel_for_nn shift an axis that is not resized, such as the batch?",
    "cast-range": "Casting a float to an integer that cannot hold it exactly is not defined.",
}
"""The question that each ambiguity raises, by its name. Reports store the names."""

ARITHMETIC = frozenset(
    {
        "resize-scale",
        "antialias-border",
        "antialias-scale",
        "unscaled-axis",
        "nan-max",
        "zero-times-inf",
        "index-tie",
        "column-major",
        "float-sum",
        "cast-range",
        "resize-cell",
        "resize-tie",
        "resize-transform",
        "clip-default",
    }
)
"""The ambiguities that leave some values open, but give no target a reason to refuse the model."""
UNJUDGED = frozenset({"zero-times-inf", "float-sum", "cast-range", "resize-cell"})
"""The ambiguities that leave elements in which any value is permitted."""
OF_THE_SHAPE = frozenset(
    {"last-window", "valid-ceil", "same-ceil", "transpose-split", "same-output-padding", "slice-start"}
)
"""The ambiguities that permit outputs of several shapes."""
EMPTY_WINDOWS = frozenset({"empty-window", "big-pads"})
"""The ambiguities that arise where pads reach the kernel's size."""
SETTLED_SINCE = 22
"""The opset that settles where a pool's last window lies."""
