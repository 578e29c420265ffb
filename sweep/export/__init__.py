"""Export a run's encoding and model as one ONNX file."""
