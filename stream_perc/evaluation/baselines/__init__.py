"""river's learners and two trivial rules, run beside ours."""
