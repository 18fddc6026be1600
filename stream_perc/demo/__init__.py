"""The whole service on an in-process broker, feeding itself."""
