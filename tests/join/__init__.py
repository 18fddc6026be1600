"""Late labels."""
