"""Scoring folders of results, ours or anyone's."""
