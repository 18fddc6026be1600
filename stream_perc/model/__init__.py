"""The step that joins features, late labels, learners, certificate and metrics. No I/O and no clock."""
