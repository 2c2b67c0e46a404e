"""Street plans and rigs from painted maps, BEV rasters, nuScenes tables, OpenStreetMap and plan files."""
