"""Cases as plain data, and their conversion to and from ONNX."""
