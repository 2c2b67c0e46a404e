"""Workflows and API prompts that were saved with 0.4.0 or earlier, brought up to today's nodes."""
