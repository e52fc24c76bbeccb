"""The default for programs."""
