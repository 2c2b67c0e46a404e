"""Street plans, and their exact rendering for any camera or the sphere."""
