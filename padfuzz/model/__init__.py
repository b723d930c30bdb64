"""Cases and plans as plain data, and the conversion of cases to and from ONNX models."""
