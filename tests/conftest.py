import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import rgscale
from tests.sky import cut_up, write_class_folders

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("RAY_worker_niceness", "0")  # Or the other test process starves the trials.
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest file starts first, so that the two processes end together."""
    items.sort(key=lambda item: item.path.name != "test_tune.py")


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public survey data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds a program that is no Python package. `.ci/run` installs them all."""

    def find(name):
        return shutil.which(name) or pytest.skip(f"needs {name} on the PATH")

    return find


@pytest.fixture(scope="session")
def cluster():
    """A scheduler and two worker processes, on loopback."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as started:
        yield started


@pytest.fixture(scope="session")
def tiled_sky(field, tmp_path_factory):
    """The field cut into nine files that overlap."""
    return cut_up(field[0], tmp_path_factory.mktemp("tiled"), side=600, step=450)


@pytest.fixture(scope="session")
def field(tmp_path_factory):
    """A simulated FIRST field, and its truth."""
    path = tmp_path_factory.mktemp("field") / "field.fits"
    return path, rgscale.simulate(path, size=1500, seed=3)


@pytest.fixture(scope="session")
def catalogue(field):
    return rgscale.classify(field[0])


@pytest.fixture(scope="session")
def class_folders(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("classes"), each=16)


@pytest.fixture(scope="session")
def labelled_store(class_folders, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "labelled.zarr"
    rgscale.preprocess(class_folders, path, cutouts=True)
    return path
