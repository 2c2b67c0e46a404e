"""A plan as faces: the ground, buildings and props."""
