"""The stacked ensemble behind `auto`."""
