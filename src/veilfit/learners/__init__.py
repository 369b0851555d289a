"""The classifiers. Each family has a folder, with its estimators, solver and predictor."""
