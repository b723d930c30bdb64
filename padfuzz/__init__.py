"""A differential fuzzer for ONNX padding, pooling and convolution."""
