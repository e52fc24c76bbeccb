"""Helpers that know nothing of samples or models."""
