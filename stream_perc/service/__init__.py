"""The Kafka service: tasks, the order of a commit, checkpoints and recovery."""
