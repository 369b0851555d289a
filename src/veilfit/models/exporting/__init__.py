"""A model as an ONNX graph, from raw columns to probabilities. Only `export` imports this, since it needs `onnx`."""
