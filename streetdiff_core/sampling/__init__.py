"""Sampling of panoramas and views, written against a small backend interface."""
