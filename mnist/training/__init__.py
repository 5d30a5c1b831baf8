"""Fitting a classifier: in the training loop, or with a solver."""
