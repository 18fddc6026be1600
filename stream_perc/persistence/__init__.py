"""Snapshots, and the migrations from earlier formats."""
