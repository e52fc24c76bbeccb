"""The model file: a safetensors container, the schema of the tree in it, and migrations from older formats."""
