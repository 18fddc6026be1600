"""The broker, its in-process stand-in, and the schema registry."""
