"""What belongs to no family: the built-in knowledge of runtimes and libraries, and whose code each function is."""
