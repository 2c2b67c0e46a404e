"""Cameras, the sphere, and the ways between them.

Conventions for the whole pack:
- Ego and plan frames: x forward, y left, z up, in metres. Camera frame: x right, y down, z forward.
- Angles are degrees. Heading runs to the right from forward, which is the panorama's centre column. Pitch runs up.
- Pixel centres are at whole numbers, as in OpenCV and nuScenes.
- Pictures are float (..., C, H, W), with 0 for black and 1 for white.
"""
