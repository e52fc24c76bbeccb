"""Candidate families among the unknown samples."""
