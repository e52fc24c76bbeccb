"""Functions as they are on any processor: their outline, and the encoder."""
