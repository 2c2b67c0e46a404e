from functools import cache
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
    from streetdiff_core.diffusers_backend.models import load_model

    return load_model(None)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A folder with a small stock `model` and `control`, and the pipeline that joins them."""
    from .small_models import save_small

    @cache
    def saved(family, prediction="epsilon"):
        folder = tmp_path_factory.mktemp("stock")
        return folder, save_small(folder, family, prediction)

    return saved


@pytest.fixture(scope="session", autouse=True)
def own_data_cache(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("datasets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder)
        patch.setenv("HF_DATASETS_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def rings(tmp_path_factory):
    from training import render_streets

    from .scripts import run

    folder = tmp_path_factory.mktemp("rings")
    run(render_streets, "--out", folder, "--ring", "--scenes", 2, "--size", 64, "--workers", 1)
    return folder


@pytest.fixture(scope="session")
def labellers(tmp_path_factory):
    """A folder with a small `oneformer`, `captioner`, `clip` and `dino`."""
    from .small_labellers import save_all

    save_all(folder := tmp_path_factory.mktemp("labellers"))
    return folder
