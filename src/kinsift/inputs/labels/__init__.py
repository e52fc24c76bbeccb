"""Families and dates, from label files and as people write them."""
