"""Draft YARA rules for families and clusters of programs, checked with yara-x against the files at hand."""
