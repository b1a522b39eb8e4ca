"""Windows and their seams, with finders whose right answers are known."""

from functools import partial

import numpy as np
import pytest
from astropy.visualization import ZScaleInterval
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import rgscale
from rgscale import Flag
from rgscale.core.beam import PixelBeam
from rgscale.core.region import Region, crop, tiles
from rgscale.core.scenes import KINDS, Scene
from rgscale.core.settings import Settings
from rgscale.finding.detections import agreed, distinct, merged
from rgscale.finding.fragments import Finder
from rgscale.finding.learned import VIEWS, Learned
from rgscale.finding.sources import find_sources
from rgscale.finding.windows import scaled, windows
from rgscale.io.pixels import Pixels
from rgscale.training.scoring import segment_scene
from tests.sky import SIGMA, sky, write

BEAM = PixelBeam(SIGMA**2, 0, SIGMA**2)


def sigmas_of(images):
    return 5 * np.sinh(2 * images[0, ..., 1])


def marks_bright_pixels(images):
    """Those of a window's upper half are sidelobes, so a window that moved would show."""
    bright = sigmas_of(images) > 4.5
    upper = np.arange(len(bright))[:, None] >= len(bright) // 2
    return np.eye(4, dtype="f4")[bright * np.where(upper, 3, 1)][None]


def boxes_close_pairs(images):
    near = ndimage.label(ndimage.maximum_filter(sigmas_of(images) > 9, 15))[0]
    boxes = [[x.start, y.start, x.stop, y.stop, 0, 0.9, 0] for y, x in ndimage.find_objects(near)]
    return np.array(boxes, "f4").reshape(1, -1, 7)


def found(image, learned, tile):
    finder = Finder(Pixels(image, image.shape), BEAM, Settings(), None, learned)
    return find_sources(finder, [finder.fragments(at) for at in tiles(image.shape, tile)]).table


@given(height=st.integers(1, 700), width=st.integers(1, 700), side=st.integers(64, 200))
def test_cores_cover_each_pixel_once_from_within_their_windows(height, width, side):
    covered = np.zeros((height, width), int)
    for window, core in windows(covered.shape, side, Region.whole(covered.shape)):
        covered[core.slices] += 1
        assert core.overlap(window) == core
    assert (covered == 1).all()


def test_the_papers_scaling():
    window = sky((132, 132), [(60, 60, 90)]) * 1e4
    expected = ZScaleInterval()(window)
    np.testing.assert_allclose(scaled(window, "zscale", False)[..., 0], expected, atol=1e-5)
    window[:20] = np.nan
    assert not scaled(window, "zscale", False)[:20].any()


def test_a_field_is_stretched_as_the_pictures_are():
    window = np.float32([[0, 3 * 2, 3 * 4, 2.9, 3 * 9, np.nan]])
    picture = np.array([[0, 127.5, 255, 0, 255, 0]])
    peaks = scaled(window, "peaks", False)
    np.testing.assert_allclose(peaks, scaled(picture, "peaks", True), atol=1e-6)
    np.testing.assert_allclose(peaks[0, 1], [0.5, 0.5**4, 0.5**16], rtol=1e-5)


@given(tile=st.integers(40, 300))
def test_a_segmenter_has_no_seams(tile):
    blobs = [(x, y, 40, 1.5) for x in range(25, 300, 50) for y in range(20, 300, 37)]
    image, learned = (
        sky((300, 300), blobs),
        Learned(marks_bright_pixels, "segmenter", KINDS, 64, "noise"),
    )
    whole, tiled = found(image, learned, 300), found(image, learned, tile)
    for name in whole:
        np.testing.assert_array_equal(tiled[name], whole[name])
    assert whole["n_components"].sum() == len(blobs)
    assert set(whole["found_as"]) == {"compact", "sidelobe"}
    assert ((whole["flags"] & Flag.SIDELOBE > 0) == (whole["found_as"] == "sidelobe")).all()


@given(x=st.integers(30, 270), y=st.integers(30, 270), tile=st.integers(50, 300))
def test_a_detector_finds_a_galaxy_once_wherever_it_lies(x, y, tile):
    image = sky((300, 300), [(x - 8, y, 40), (x + 8, y + 3, 30), (5, 5, 7.5)])
    table = found(image, Learned(boxes_close_pairs, "detector", KINDS, 96, "noise", 0.5), tile)
    galaxy = table["found_as"] == "extended"
    assert table["n_components"][galaxy & (table["x"] > 15)].tolist() == [2]
    assert table["n_components"].sum() == 3


def outlines_what_is_lit(images):
    lit = images[0, ..., 0] > 0
    ((y, x),) = ndimage.find_objects(lit.astype(int))
    corners = lit[y, x][np.ix_([0, -1], [0, -1])].ravel()
    return np.array([[[x.start, y.start, x.stop, y.stop, 0.8, *corners]]], "f4")


@pytest.mark.parametrize("flips", VIEWS)
def test_each_view_is_turned_back(flips, monkeypatch):
    monkeypatch.setattr("rgscale.finding.learned.VIEWS", [flips])
    picture = np.zeros((64, 64), "u1")
    picture[5:15, 20:50], picture[5, 49] = 255, 0
    learned = Learned(outlines_what_is_lit, "detector", ("a",), 64, "picture", mask_side=2)
    rows = learned.detect(partial(crop, picture), picture.shape, Region(0, 64, 0, 64), True)
    assert (rows["box"].tolist(), rows["mask"].tolist()) == ([[20, 5, 50, 15]], [[1, 0, 1, 1]])


def test_views_are_averaged_and_one_that_misses_counts_against():
    first = detections((0, 0, 10, 10, 0, 0.6), (50, 50, 60, 60, 1, 0.8))
    rows = agreed([first, detections((0, 0, 10, 14, 0, 0.2), (0, 0, 10, 10, 1, 0.1))])
    np.testing.assert_allclose(rows["score"], [0.4, 0.4, 0.05])
    np.testing.assert_allclose(rows["box"][1], [0, 0, 10, 11])


def test_scoring_drops_the_islands_that_a_survey_would():
    """The faint half of the first is of another class, and stays with the half that seeds it."""
    image = np.zeros((64, 64), "f2")
    image[28:32, 10], image[32:36, 10], image[10:14, 40] = 20, 5, 5
    learned = Learned(marks_bright_pixels, "segmenter", KINDS, 64, "noise", least_peak=6)
    marked = segment_scene(learned, Scene("", image, None, np.empty(0), np.empty((0, 4))))
    assert np.bincount(marked.ravel())[1:].tolist() == [4, 0, 4]


def test_a_picture_is_passed_as_it_is():
    picture = np.arange(100, dtype="u1").reshape(10, 10)
    seen = []
    learned = Learned(
        lambda x: seen.append(x) or np.ones((1, 64, 64, 2)), "segmenter", ("a",), 64, "picture"
    )
    learned.segment(partial(crop, picture), picture.shape, Region.whole(picture.shape), True)
    np.testing.assert_allclose(seen[0][0, :10, :10, 0], picture / 255)


def detections(*rows, masks=0):
    table = np.array(rows, float)
    rows = {"box": table[:, :4], "label": table[:, 4].astype(int), "score": table[:, 5]}
    return rows | {"mask": np.array(masks, float) if masks else table[:, :0]}


def test_touching_detections_merge_and_rivals_yield():
    rows = detections(
        (0, 0, 10, 10, 0, 0.9),
        (1, 0, 11, 10, 0, 0.85),  # A repeat.
        (0, 1, 10, 11, 1, 0.8),  # A rival.
        (10, 0, 20, 10, 0, 0.7),  # It touches.
        (20, 0, 30, 10, 0, 0.1),  # It is unsure.
        (50, 50, 60, 60, 1, 0.6),
    )
    assert distinct(rows)["score"].tolist() == [0.9, 0.8, 0.7, 0.6, 0.1]
    whole = merged(distinct(rows), 0.5)
    assert whole["box"].tolist() == [[0, 0, 20, 10], [50, 50, 60, 60]]


@pytest.mark.parametrize(("second", "count"), [([1, 0, 1, 0], 1), ([0, 1, 0, 1], 2)])
def test_masks_say_whether_boxes_touch(second, count):
    rows = detections((0, 0, 10, 10, 0, 0.9), (10, 0, 20, 10, 0, 0.8), masks=[[0, 1, 0, 1], second])
    assert len(merged(rows, 0.5)["box"]) == count


def test_the_shipped_detector_boxes_a_double_and_leaves_points_alone(tmp_path):
    y, x = np.indices((500, 500))
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=x.shape), 2)
    image /= image.std()
    lobes = [
        (250 + side * far, 200, peak, 3.4) for side in (-1, 1) for far, peak in ((16, 200), (8, 40))
    ]
    for x0, y0, peak, sigma in [*lobes, (100, 100, 200, 2.8), (400, 350, 30, 2.8)]:
        image += peak * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * sigma**2))
    path = write(tmp_path / "f.fits", (image * 1e-4).astype("f4"), BMAJ=0.00325, BMIN=0.00325)
    table = rgscale.classify(path, finder="detector")
    assert table["found_as"].tolist() == ["", "FR-II", ""]
