"""Two programs, function by function: which of the one is which of the other, and what differs."""
