"""Scripts as programs. A script is lexed, its constants are folded and its layers peeled; nothing is run."""
