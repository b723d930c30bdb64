"""The corpus on disk: one folder per finding, in the ONNX backend-test layout."""
