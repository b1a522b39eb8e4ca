"""What a release wrote must open, whole, in every later one."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import rgscale


@pytest.fixture(scope="module", params=sorted(Path(__file__).parent.glob("*.tar.xz")))
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def assert_as_before(table, path, *texts):
    before = Table.read(path)
    for name in ("label", *texts):
        assert table[name].tolist() == np.ma.filled(before[name], "").tolist()
    for name in ("ra", "dec", "total_flux", "p_blob", "p_double"):
        np.testing.assert_allclose(
            table[name].value, before[name].value, rtol=1e-4, atol=0.02 * ("p_" in name)
        )


def test_a_store_and_a_classifier_give_their_catalogue(old):
    table = rgscale.classify(old / "store.zarr", model=old / "classifier")
    assert_as_before(table, old / "classed.ecsv", "source_id")
    assert table.components["component"].tolist().count(2) == 1
    assert "field.fits" in rgscale.report(old / "store.zarr", old / "store.html").read_text()


def test_a_finder_finds_the_same(old):
    table = rgscale.classify(old / "field.fits", model=old / "classifier", finder=old / "segmenter")
    assert_as_before(table, old / "found.ecsv", "found_as")


def test_a_run_is_reported_and_keeps_its_trials(old):
    assert "Model card" in rgscale.report(old / "classifier", old / "run.html").read_text()
    (rows,) = old.glob("xor/trials/*/rows.json")
    written = rows.stat().st_mtime_ns
    table = rgscale.tune(out=old / "xor", grid=old / "xor.toml", workers=1)
    assert (len(table), rows.stat().st_mtime_ns) == (2, written)
