"""The default for tables, traces and graphs."""
