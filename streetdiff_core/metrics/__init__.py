"""Measures of panoramas and views."""
