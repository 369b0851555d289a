"""Additive logistic models: their terms, and the one fitter that takes any likelihood."""
