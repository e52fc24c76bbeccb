"""What an analyst does after the verdict."""
