"""Faces as labels, lines, depth and shaded pictures, through any camera or the sphere."""
