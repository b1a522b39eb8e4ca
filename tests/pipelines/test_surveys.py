"""Many fields, and long catalogues."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.wcs import WCS
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from rgscale import Flag
from rgscale.core.rows import rebatched
from rgscale.pipelines import blocks, gather, units
from tests.sky import RMS, assert_same, header, sky, write


def places(table):
    return SkyCoord(table["ra"].value, table["dec"].value, unit="deg")


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (blocks, gather):
        monkeypatch.setattr(module, "BLOCK_ROWS", 7)
    monkeypatch.setattr(units, "PART_CUTOUTS", 5)
    monkeypatch.setattr(units, "PART_PICTURES", 5)


def test_overlapping_fields_list_what_the_whole_sky_does(tiled_sky, catalogue, request):
    table = rgscale.classify(tiled_sky)
    assert table.fields["n_sources"].sum() > 1.2 * len(table)
    assert places(table).match_to_catalog_sky(places(table), 2)[1].arcsec.min() > 5
    bright = catalogue[
        catalogue["peak_flux"] > 8 * catalogue["rms"].value * catalogue["peak_flux"].unit
    ]
    bright = bright[bright["flags"] & Flag.SIDELOBE == 0]
    nearest, apart, _ = places(bright).match_to_catalog_sky(places(table))
    assert apart.arcsec.max() < 2
    np.testing.assert_allclose(table["total_flux"][nearest], bright["total_flux"], rtol=0.05)
    assert set(table.components["source_id"]) == set(table["source_id"])
    request.getfixturevalue("small_blocks")
    assert_same(rgscale.classify(tiled_sky, workers=3), table)


@pytest.mark.parametrize("centres", [[(359.99, 10), (0.01, 10)], [(0, 89.99), (180, 89.99)]])
def test_the_quieter_field_wins_across_ra_zero_and_the_pole(centres, tmp_path):
    shape = 300, 300
    for n, (ra, dec) in enumerate(centres):
        cards = {"CRVAL1": ra, "CRVAL2": dec}
        x, y = WCS(header(shape, **cards)).world_to_pixel_values(0.0, centres[0][1] + 0.002)
        noise = 2 - n
        write(tmp_path / f"{n}.fits", noise * sky(shape, [(x, y, 100 / noise)], n), **cards)
    (row,) = rgscale.classify(tmp_path)
    assert row["file"].endswith("1.fits")


def test_a_field_that_shows_one_lobe_loses_to_a_noisier_one_that_shows_both(tmp_path):
    lobes = [(180, 200, 60, 2), (220, 200, 50, 2)]
    write(tmp_path / "whole.fits", sky((400, 400), lobes))
    half = 0.5 * sky((400, 200), [(180, 200, 120, 2)], seed=1)
    write(tmp_path / "half.fits", half, CRPIX1=200.0)
    (row,) = rgscale.classify(tmp_path)
    assert (row["n_components"], row["rms"]) == (2, pytest.approx(RMS, rel=0.1))
    ra, dec = WCS(header((400, 400))).pixel_to_world_values([180, 220], [200, 200])
    Table({"ra": ra, "dec": dec}).write(tmp_path / "lobes.csv")
    rows = rgscale.classify(tmp_path, catalogue=tmp_path / "lobes.csv")
    assert (set(rows["source_id"]), rows["is_primary"].sum()) == ({row["source_id"]}, 1)


@pytest.mark.parametrize("as_given", [False, True])
def test_rows_find_their_fields_and_keep_their_order(
    as_given, tiled_sky, catalogue, tmp_path, request
):
    order = np.random.default_rng(0).permutation(2 * len(catalogue)) % len(catalogue)
    given = catalogue["ra", "dec"][order]
    given["ra"][::10] += 40
    given["dec"][5] = np.nan
    given["number"] = np.arange(len(given))
    given.write(tmp_path / "rows.csv")
    options = {"catalogue": tmp_path / "rows.csv", "as_given": as_given}
    whole = rgscale.classify(tiled_sky, **options)
    assert whole["number"].tolist() == given["number"].tolist()
    assert np.flatnonzero(whole["flags"] & Flag.OUTSIDE).tolist() == sorted(
        [5, *range(0, len(given), 10)]
    )
    assert np.nanmedian(whole["separation"]) < 0.1
    named = whole["source_id"][whole["source_id"] != ""]
    assert len(set(named)) == (len(named) if as_given else whole["is_primary"].sum())
    request.getfixturevalue("small_blocks")
    assert_same(rgscale.classify(tiled_sky, tile=300, **options), whole)
    rgscale.preprocess(tiled_sky, tmp_path / "s.zarr", **options)
    stored = rgscale.classify(tmp_path / "s.zarr")
    assert_same(stored, whole)
    assert_same(stored.components, whole.components)


def test_a_field_with_no_rows_is_not_searched(tiled_sky, catalogue, tmp_path):
    catalogue["ra", "dec"][:1].write(tmp_path / "one.csv")
    fields = rgscale.classify(tiled_sky, catalogue=tmp_path / "one.csv").fields
    assert (len(fields), np.count_nonzero(fields["area"])) in [(9, 1), (9, 2)]


def test_adding_fields_searches_only_the_new_ones(tiled_sky, tmp_path, monkeypatch):
    files, opened, open_image = sorted(tiled_sky.iterdir()), [], units.open_image
    rgscale.classify(files[:7], tmp_path / "c.fits")
    monkeypatch.setattr(units, "open_image", lambda *a: opened.append(a[0]) or open_image(*a))
    extended = rgscale.classify(files[7:], tmp_path / "c.fits")
    assert sorted(opened) == files[7:]
    assert_same(extended, rgscale.classify(files))


@given(st.lists(st.integers(0, 9), min_size=1), st.integers(1, 7))
def test_rebatching_keeps_every_row_in_order(sizes, size):
    batches = [{"n": part} for part in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])]
    *whole, last = (rows["n"].tolist() for rows in rebatched(batches, size))
    assert {len(part) for part in whole} <= {size}
    assert [n for part in (*whole, last) for n in part] == list(range(sum(sizes)))
