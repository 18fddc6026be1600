"""Prequential metrics, baselines and the report."""
