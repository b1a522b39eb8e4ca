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
from rgscale.morphology.render import render
from rgscale.morphology.threshold import count_distinct, fill_holes, quantile
from tests.sky import RMS, sky, write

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
    described = describe([double(np.radians(degrees))])
    assert np.degrees(described["mask_angle"][0]) == pytest.approx(degrees, abs=2)
    assert described["derotated"][0, 74, [54, 95]].min() > 150 * RMS
    assert described["n_cores"][0] == 2


def test_an_empty_mask_gives_nan_features():
    described = describe([np.zeros((CUTOUT, CUTOUT), "f4")])
    assert all(np.isnan(described[name][0]) for name in FEATURES)


def seen(tmp_path, image, **cards):
    """The network's input, and the stored arrays, for an image of one source."""
    path = write(tmp_path / "a.fits", image.astype("f4"), **cards)
    rgscale.preprocess(path, tmp_path / "s.zarr", cutouts=True, overwrite=True)
    cutouts = xarray.open_zarr(tmp_path / "s.zarr", group="cutouts", chunks=None)
    stamps = {name: values.values for name, values in cutouts.items()}
    return render(stamps, View(64, 50, 2, "clipped", derotate=True))[0, ..., 0], stamps


LOPSIDED = [(150 + u, 150 + u * u / 50 - 3, 60 + u, 1.3) for u in range(-24, 25, 4)]


@pytest.mark.parametrize(
    ("change", "cards"),
    [
        (np.fliplr, {}),
        (lambda image: image[::-1, ::-1], {}),
        (lambda image: ndimage.rotate(image, 115, reshape=False), {}),
        (lambda image: 1000 * image, {"BUNIT": "mJy/beam"}),
        (lambda image: ndimage.zoom(image, 2), {"CDELT1": -0.00025, "CDELT2": 0.00025}),
    ],
)
def test_the_network_sees_one_pose_whatever_the_image(change, cards, tmp_path):
    image = sky((301, 301), LOPSIDED)
    plain, other = seen(tmp_path, image)[0], seen(tmp_path, change(image), **cards)[0]
    assert plain.max() == 1
    assert abs(plain - other).max() < 0.25


def test_an_elliptical_beam_looks_round(tmp_path):
    y, x = np.indices((201, 201)) - 100
    point = 0.1 * np.exp(-((x - y) ** 2 / 2 / 2.5**2 + (x + y) ** 2 / 2 / 1.5**2) / 2)
    widths = {"BMAJ": 2.5 * 2.355 / 2000, "BMIN": 1.5 * 2.355 / 2000, "BPA": 45.0}
    image, _ = seen(tmp_path, sky((201, 201)) + point, **widths)
    assert (
        np.linalg.cond(np.cov(np.indices(image.shape).reshape(2, -1), aweights=image.ravel() ** 2))
        < 1.2
    )


def test_a_giant_is_scaled_to_fit(tmp_path):
    image, stamps = seen(
        tmp_path, sky((701, 701), [(350 + u, 350, 40, 2) for u in range(-200, 201, 5)])
    )
    assert stamps["step"][0] == 3
    assert 130 < np.ptp(np.nonzero(stamps["mask"][0])[1]) < 149
    assert 56 < np.ptp(np.nonzero(image > 0.5)[1]) < 63


def test_the_noise_mask_leaves_out_a_neighbour(tmp_path):
    galaxy = [(150 + u, 150, 50, 1.3) for u in range(-15, 16, 3)]
    _, stamps = seen(tmp_path, sky((301, 301), [*galaxy, (150, 215, 30)]))
    assert np.ptp(np.nonzero(stamps["mask"][0])[0]) < 12
    assert abs(np.sin(stamps["mask_angle"][0])) < 0.05


def test_masks_and_features_equal_the_authors(data, tmp_path):
    reference = Table.read(data / "reference/features.csv")
    files = [data / "first-cutouts" / name for name in reference["file"]]
    sources = rgscale.preprocess(files, tmp_path / "s.zarr", cutouts=True, threshold="paper")
    masks = xarray.open_zarr(tmp_path / "s.zarr", group="cutouts", chunks=None)["mask"].values
    expected = np.load(data / "reference/masks.npz")["mask"]
    equal = (masks[sources["cutout_index"].values] == expected).all(axis=(1, 2))
    for name in FEATURES:
        equal &= np.isclose(sources[name].values, reference[name], atol=1e-5)
    assert equal.mean() >= 0.99
