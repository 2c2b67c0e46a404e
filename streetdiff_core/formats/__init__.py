"""What the pack writes for other programs."""
