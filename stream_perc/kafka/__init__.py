"""The broker, the demo's in-process one, and the schema registry."""
