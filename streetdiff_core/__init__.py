"""Geometry, street plans and sampling for 360° streets. Knows nothing of ComfyUI."""
