"""Graphs and traces as packed rows, for the encoders that read them whole."""
