from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real test files, kept beside the repository because some may not be redistributed."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"no real test files in {folder}")
    return folder


@pytest.fixture(scope="session")
def mini():
    from streetdiff_core.standalone.models import load_model

    return load_model(None)
