"""Python apps, as bytecode of any 3.x version or as source."""
