import numpy as np
import pytest
import xarray
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

import rgscale
from rgscale.core.stamps import CUTOUT, FEATURES
from rgscale.core.view import View
from rgscale.morphology.describe import describe
from rgscale.morphology.render import Pose, render
from rgscale.morphology.threshold import count_distinct, fill_holes, quantile
from tests.sky import RMS, sky

CENTRE = (CUTOUT - 1) / 2


def double(turn, length=20):
    dx, dy = length * np.cos(turn), length * np.sin(turn)
    blobs = [(CENTRE + dx, CENTRE + dy, 200, 2), (CENTRE - dx, CENTRE - dy, 200, 2)]
    return sky((CUTOUT, CUTOUT), blobs)


@given(st.integers(0, 999), st.integers(9, 20), st.integers(9, 20), st.integers(1, 256))
def test_distinct_bins_match_a_plain_count(seed, height, width, levels):
    bins = np.random.default_rng(seed).integers(levels, size=(height, width)).astype("u1")
    expected = ndimage.generic_filter(bins, lambda window: len(set(window)), 9)[4:-4, 4:-4]
    np.testing.assert_array_equal(count_distinct(bins), np.pad(expected, 4))


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12), fill=st.nothing()))
def test_holes_fill_as_in_scipy(mask):
    filled = fill_holes(np.flatnonzero(mask), mask.shape[1])
    assert filled.tolist() == np.flatnonzero(ndimage.binary_fill_holes(mask)).tolist()


@given(st.lists(st.floats(0, 1), min_size=1), st.floats(0, 1))
def test_quantiles_are_numpys(values, fraction):
    assert quantile(np.sort(values), fraction) == pytest.approx(np.quantile(values, fraction))


@pytest.mark.parametrize("degrees", [0, 30, 89, -60])
def test_derotation_lays_a_double_along_x(degrees):
    described = describe([double(np.radians(degrees))], 1)
    assert np.degrees(described["mask_angle"][0]) == pytest.approx(degrees, abs=2)
    assert described["derotated"][0, 74, [54, 95]].min() > 150 * RMS
    assert described["n_cores"][0] == 2


def test_an_empty_mask_gives_nan_features():
    described = describe([np.zeros((CUTOUT, CUTOUT), "f4")], 1)
    assert all(np.isnan(described[name][0]) for name in FEATURES)


def test_the_network_sees_beams_whatever_the_pixels_flux_and_turn():
    stamps = {
        "cutout": np.stack([double(0), 50 * ndimage.zoom(double(0.7), 1.5)[53:265, 53:265]]),
        "rms": np.array([RMS, 50 * RMS]),
        "beam_pixels": np.array([3, 4.5]),
        "mask_angle": np.zeros(2),
    }
    plain, other = render(stamps, View(64, 40, 2, "clipped"), [Pose(), Pose(0.7)])
    assert plain.max() == 1
    assert abs(plain - other)[..., 0].max() < 0.06


def test_masks_and_features_equal_the_authors(data, tmp_path):
    reference = Table.read(data / "reference/features.csv")
    files = [data / "first-cutouts" / name for name in reference["file"]]
    sources = rgscale.preprocess(files, tmp_path / "s.zarr", cutouts=True)
    masks = xarray.open_zarr(tmp_path / "s.zarr", group="cutouts", chunks=None)["mask"].values
    expected = np.load(data / "reference/masks.npz")["mask"]
    equal = (masks[sources["cutout_index"].values] == expected).all(axis=(1, 2))
    for name in FEATURES:
        equal &= np.isclose(sources[name].values, reference[name], atol=1e-5)
    assert equal.mean() >= 0.99
