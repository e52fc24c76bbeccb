"""Files that were inflated to dodge the size limits of scanners."""
