"""The names that Python gives every app."""

import builtins

# Every app uses the built-in functions and the methods of the built-in types, so they tell nothing as imports.
_BUILT_IN_TYPES = (str, bytes, bytearray, int, list, dict, set)
_NOT_ALWAYS_THERE = ("PythonFinalizationError", "WindowsError", "exit", "is_integer", "quit", "resize")
BUILT_IN = frozenset(dir(builtins)).union(_NOT_ALWAYS_THERE, *map(dir, _BUILT_IN_TYPES))
