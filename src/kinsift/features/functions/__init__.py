"""Tokens of functions that survive a change of compiler, options and processor. docs/functions.md describes them."""
