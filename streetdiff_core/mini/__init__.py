"""The mini: a small latent diffusion model of the Stable Diffusion kind, stored once for both backends."""
