"""How the learners of a parallel group pool their weights and reports."""
