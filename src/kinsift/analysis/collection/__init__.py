"""Every sample seen: its hashes, features and verdicts, never its bytes."""
