"""The `streetdiff` command: arguments to a job, and nothing else."""
