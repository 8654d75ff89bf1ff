"""Our games and policies, for other libraries: Gymnasium and ONNX."""
