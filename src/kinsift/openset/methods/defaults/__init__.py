"""The methods that measure best for programs, vectors and images."""
