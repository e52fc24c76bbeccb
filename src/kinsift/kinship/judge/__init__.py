"""The judge of pairs: whether two programs that share code are kin, or strangers on one base."""
