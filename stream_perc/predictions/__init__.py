"""From scores to the predictions that are published."""
