"""Openers for interpreters that have an app's scripts built into them."""
