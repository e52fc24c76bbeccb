"""The networks on which the papers' methods and the user's own combinations are built."""
