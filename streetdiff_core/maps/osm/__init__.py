"""OpenStreetMap, as people export it and as it is mapped."""
