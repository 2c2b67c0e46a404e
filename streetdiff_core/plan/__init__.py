"""What is where: the street network, buildings and things, and the plan file."""

import sys
from importlib.util import find_spec

if not find_spec("shapely"):
    raise ModuleNotFoundError(f'StreetDiff needs shapely. Run: "{sys.executable}" -m pip install shapely')
