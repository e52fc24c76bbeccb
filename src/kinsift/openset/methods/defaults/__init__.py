"""The methods that measure best for vectors and images."""
