"""What is where: the street network, buildings and things, and the plan file."""
