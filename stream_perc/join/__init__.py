"""The join between events and their late labels."""
