"""Checks the interpreter against PyTorch, on drawn cases that both can express.

Run it from the checkout, with a Python that has torch, torchvision, onnx and hypothesis:

    PYTHONPATH=.:benchmarks python -m against_torch --cases 10000
    PYTHONPATH=.:benchmarks python -m against_torch --op GridSample --cases 2000

PyTorch gets the ONNX attributes as its own arguments wherever it has them. It computes in float64, so only
the interpreter's tolerance is in play. Integer operands stay integers.

To add ops, add a module with a dict `BY_TORCH`. It maps each op to a function (step, opset, *operands) that
returns a list of tensors, or raises `Inexpressible`.
"""
