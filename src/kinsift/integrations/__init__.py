"""kinsift as a part of other systems."""
