"""The estimator and the other Python entry points."""
