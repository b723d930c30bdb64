"""The forms that exporters do not write. A fault or a gap that needs one of them matters less."""

from padfuzz.model.opsets import CHECKED_OPSET

USUAL_OPSETS = range(7, 26)
"""PyTorch's exporter and onnxruntime's guarantee both start at 7. Exporters lag some opsets behind onnx."""
UNUSUAL: dict[str, frozenset[str]] = {
    id: frozenset(values.split())
    for id, values in {
        "opset": " ".join(str(opset) for opset in range(1, CHECKED_OPSET + 1) if opset not in USUAL_OPSETS),
        "dtype": "float64",
        "data": "empty nonfinite",
        "constants": "input",
        "auto_pad": "SAME_LOWER",
        "storage_order": "1",
        "p": "3 4",
        "bias_scale": "own",
        "zero_point": "per_channel",
        "resize_transform": "half_pixel_symmetric tf_crop_and_resize",
        "resize_axes": "given negative",
        "resize_planes": "yes",
        "keep_aspect_ratio_policy": "not_larger not_smaller",
        "cubic_coeff_a": "given",
        "lrn_size": "even",
        "pad_value": "-0 lowest inf",
        "pad_axes": "given negative int32",
        "pad_amounts": "both_signs",
        "slice_starts": "beyond",
        "clip_max": "0 negative",
        "leaky_alpha": "gt1 negative",
        "constant_rank": "higher",
        "constant_along": "batch height width",
        "empty": "yes",
        "empty_result": "yes",
        "lowest_input": "yes",
        "pad_reaches_kernel": "yes",
        "pad_wider_than_input": "yes",
        "crop_and_pad": "yes",
    }.items()
}
"""By the id of a feature or a condition. One that is not listed has only usual values."""
