"""The fixed protocols behind docs/results.md: splits, scoring, manifests and fetching. See docs/data.md."""
