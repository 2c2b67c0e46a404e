"""Standalone training scripts. Run them from a clone, as `python -m training.NAME`."""
