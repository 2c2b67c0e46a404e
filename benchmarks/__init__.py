"""Measurements that the docs quote. Run each from a clone."""
