"""The ensemble's members, one a file."""
