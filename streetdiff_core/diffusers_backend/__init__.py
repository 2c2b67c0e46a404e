"""Sampling without ComfyUI: models from diffusers, behind the same backend protocols."""
