"""What a native program says of itself: which of its functions are its own, and what they are called."""
