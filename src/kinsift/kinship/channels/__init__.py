"""The kinds of token that a program is cut into, each one named record."""
