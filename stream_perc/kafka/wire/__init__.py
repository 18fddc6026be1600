"""Whole record batches over kafka-python's connections, messages and group membership."""
