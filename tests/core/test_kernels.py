import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from rgscale.core.beam import Beam, north_up
from rgscale.core.components import in_chunks, label_pixels
from rgscale.core.region import Region, crop

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), fill=st.nothing())


@given(masks, st.booleans())
def test_components_are_scipys(mask, diagonal):
    expected, _ = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
    labels = label_pixels(np.flatnonzero(mask), mask.shape[1], diagonal)
    assert labels.tolist() == (expected[mask] - 1).tolist()


@given(st.integers(-30, 20), st.integers(-30, 20), st.integers(1, 30), st.integers(1, 4))
def test_a_crop_is_nan_beyond_the_image(top, left, side, step):
    image = np.arange(99, dtype="f4").reshape(9, 11)
    padded = np.pad(image, 50, constant_values=np.nan)[50 + top :, 50 + left :]
    cropped = crop(image, Region(top, top + side, left, left + side), step)
    np.testing.assert_array_equal(cropped, padded[:side:step, :side:step])


def test_a_beam_angle_runs_from_north_through_east():
    north, north_east = (Beam(12, 6, pa).in_pixels(north_up(2)) for pa in (0, 45))
    assert np.isclose(north.yy, 4 * north.xx)
    assert north_east.xy < 0  # East is -x.
    assert np.isclose(north_east.area, np.pi * 6 * 3 / (4 * np.log(2)))


@given(st.lists(st.integers(1, 9), max_size=12), st.integers(1, 20))
def test_chunks_hold_whole_components_and_every_item(sizes, size):
    labels = np.random.default_rng(0).permutation(
        np.repeat(np.arange(len(sizes)), sizes).astype(int)
    )
    chunks = list(in_chunks(labels, size))
    assert sorted(np.concatenate([items for _, items in chunks])) == list(range(len(labels)))
    for span, items in chunks:
        assert np.bincount(labels[items] - span.start).tolist() == sizes[span]
