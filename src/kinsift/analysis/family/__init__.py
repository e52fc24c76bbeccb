"""A known family: its variants, what it alone holds, and whom it shares code with."""
