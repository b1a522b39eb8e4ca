import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse

from rgscale.core.boxes import box_areas, boxes_of
from rgscale.core.region import Region
from rgscale.core.scenes import Scene
from rgscale.models.architecture import FinderDesign
from rgscale.training.crops import Crops
from rgscale.training.pieces import LEAST_PIECE, Pieces


def scene(height=14, width=24):
    """One lit object, of the second class, and a dim patch that is not annotated."""
    owners = np.zeros((300, 320), np.int32)
    owners[100 : 100 + height, 90 : 90 + width] = 1
    image = (200 * owners).astype("u1")
    image[250:262, 270:282] = 40
    return Scene("", image, sparse.csr_array(owners), np.array([1]), boxes_of(owners, 1))


def crops(network, side, augment, mosaic, count=30):
    design = FinderDesign(network, ("a", "b"), side, "picture")
    made = Crops([scene()], design, augment, mosaic=mosaic)
    return next(made.batches(1, count, np.random.default_rng(0)))


@pytest.mark.parametrize("augment", ["turns", "any"])
@pytest.mark.parametrize(("mosaic", "side", "each"), [(False, 64, 0.7), (True, 192, 5)])
def test_objects_and_their_boxes_move_together(augment, mosaic, side, each):
    images, targets = crops("yolov4", side, augment, mosaic)
    for image, target in zip(images, targets, strict=True):
        lit = boxes_of(*ndimage.label(image[..., 0] > 0.39))
        for box in target[target[:, 4] == 1, :4]:
            assert abs(lit - box).max(axis=1).min() <= 2
        assert (target[:, 4] == 1).sum() >= (box_areas(lit) >= 14 * 24).sum()  # Not slivers.
    held = targets[targets[..., 4] == 1]
    assert len(held) > each * len(images)
    assert (held[:, :2].std(axis=0) > side / 7).all()


def test_a_mosaic_has_its_masks_and_shows_unannotated_emission():
    images, classes = crops("unet", 132, "turns", mosaic=True)
    np.testing.assert_array_equal(classes, 2 * (images > 0.39))
    assert np.isclose(images, 40 / 255).any(axis=(1, 2, 3)).mean() > 0.8


@given(side=st.integers(64, 300), length=st.integers(1, 200), seed=st.integers(0, 99))
def test_a_mosaics_pieces_cover_it_once(side, length, seed):
    covered, pieces = np.zeros((side, side), int), Pieces([scene(length, 9)], balance=False)
    for cell, _, _ in pieces.mosaic(Region.whole(covered.shape), np.random.default_rng(seed)):
        covered[cell.slices] += 1
        assert min(cell.shape) >= LEAST_PIECE
    assert (covered == 1).all()
