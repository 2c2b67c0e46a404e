"""Trained attention between the panorama, the views and their structure prompts (StreetDiff, III-D and III-E)."""
