"""Scripts for working on the pack from a clone. ComfyUI never loads them."""
