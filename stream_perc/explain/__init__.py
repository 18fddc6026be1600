"""The `explain` report."""
