"""The diffusers backend and the `streetdiff` command."""
