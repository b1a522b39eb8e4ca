import json
import warnings

import numpy as np
import pytest
import xarray
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import rgscale
from rgscale import RgscaleError
from tests.sky import assert_same, sky, write


def test_a_store_opens_in_xarray_and_classifies_like_its_images(field, catalogue, tmp_path):
    store = tmp_path / "s.zarr"
    rgscale.preprocess(field[0], store)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        groups = ("sources", "cutouts", "fields/0")
        sources, cutouts, pixels = (xarray.open_zarr(store, group=group) for group in groups)
    np.testing.assert_array_equal(pixels["image"], fits.getdata(field[0]))
    assert float(pixels["noise"].mean()) == pytest.approx(1.5e-4, rel=0.1)
    assert WCS(fits.Header.fromstring(pixels.attrs["wcs"])).has_celestial
    assert sources["total_flux"].attrs["units"] == "Jy"
    cut = sources["cutout_index"].values >= 0
    assert cutouts["source_id"].values.tolist() == catalogue["source_id"][cut].tolist()
    assert cutouts["derotated"].shape == cutouts["mask"].shape == (cut.sum(), 150, 150)
    assert "sharding_indexed" in (store / "cutouts/cutout/zarr.json").read_text()
    again = rgscale.classify(store)
    assert_same(again, catalogue)
    assert_same(again.components, catalogue.components)
    assert_same(again.fields, catalogue.fields)


def test_catalogue_rows_survive_the_store(field, tmp_path):
    table = field[0].with_suffix(".truth.csv")
    rgscale.preprocess(field[0], tmp_path / "s.zarr", catalogue=table)
    assert_same(rgscale.classify(tmp_path / "s.zarr"), rgscale.classify(field[0], catalogue=table))


def test_an_empty_store_can_be_extended(field, catalogue, tmp_path):
    store = tmp_path / "s.zarr"
    rgscale.preprocess(write(tmp_path / "blank.fits", sky((50, 50))), store)
    assert len(rgscale.classify(store)) == 0
    rgscale.preprocess(field[0], store)
    assert_same(rgscale.classify(store), catalogue)


def test_labels_join_a_field_by_position(field, tmp_path, caplog):
    table = field[0].with_suffix(".truth.csv")
    sources = rgscale.preprocess(field[0], tmp_path / "s.zarr", labels=table)
    assert (sources["cutout_index"].values >= 0).all()
    assert (
        np.mean(sources["label"].values[sources["flags"].values & rgscale.Flag.SIDELOBE == 0] != "")
        > 0.95
    )
    assert "match no source" in caplog.text


def test_labels_join_by_name_and_conflicts_are_listed(class_folders, tmp_path, caplog):
    rows = [("Blob\\0.FITS", "a"), ("double/0", "b"), ("Blob/1.fits", "a"), ("Blob/1.fits", "b")]
    rows += [("2.fits", "a"), ("nothing.fits", "a")]  # Both folders hold a 2.fits.
    Table(rows=rows, names=["file", "label"]).write(tmp_path / "l.csv")
    options = {"cutouts": True, "labels": tmp_path / "l.csv"}
    labels = rgscale.preprocess(class_folders, tmp_path / "s.zarr", **options)["label"].values
    assert {int(n): labels[n] for n in np.flatnonzero(labels != "")} == {0: "a", 16: "b"}
    assert "match no source: 2.fits, nothing.fits" in caplog.text
    assert "conflict" in caplog.text


def test_class_folders_label_the_store(labelled_store):
    table = rgscale.classify(labelled_store)
    assert table["input_label"].tolist() == ["Blob"] * 16 + ["Double"] * 16


def test_a_foreign_or_newer_store_is_refused(tmp_path):
    store = tmp_path / "s.zarr"
    with pytest.raises(RgscaleError, match="not a whole store"):
        rgscale.classify(store)
    rgscale.preprocess(write(tmp_path / "a.fits", sky((50, 50))), store)
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["rgscale_format"] = 99
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(RgscaleError, match="Upgrade"):
        rgscale.classify(store)
