"""What a model has learnt, worked out from the model alone."""
