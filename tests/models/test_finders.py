from typing import get_args

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy.ndimage import map_coordinates

from rgscale import RgscaleError
from rgscale.core.boxes import box_iou
from rgscale.core.scenes import KINDS, MASK_SIDE
from rgscale.models.architecture import Detector, FinderDesign, Segmenter
from rgscale.models.detection import backbones, boxes, heads, matchers
from rgscale.models.export import export
from rgscale.models.finders import build_finder
from rgscale.models.graph import Graph
from rgscale.models.pretrained import fetch_resnet
from rgscale.models.saved import FinderModel, load_finder, save_model

BOX = st.tuples(*[st.floats(0, 40, width=32)] * 2, *[st.floats(1, 20, width=32)] * 2).map(
    lambda box: np.array([box[0], box[1], box[0] + box[2], box[1] + box[3]], "f4")
)


@pytest.mark.parametrize("name", [*get_args(Segmenter), *get_args(Detector)])
def test_each_finder_has_a_loss_that_reaches_its_weights_and_reloads(name, tmp_path):
    import tensorflow as tf

    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    segments = name in get_args(Segmenter)
    design = FinderDesign(name, KINDS, 66 if segments else 64, "zscale", 4)
    network, losses = build_finder(design, dice=1)
    images = np.random.default_rng(0).random((2, *design.shape), "f4")
    truth = np.floor(4 * images) if segments else np.ones((2, 2, 5 + MASK_SIDE**2), "f4")
    if not segments:
        truth[:, :, :5] = [20, 20, 44, 40, 1], [0, 0, 0, 0, -1]
    with tf.GradientTape() as tape:
        outputs = network(images, training=True)
        total = sum(loss(tf.constant(truth), outputs[output]) for output, loss in losses.items())
    assert all(
        np.isfinite(slope).all() for slope in tape.gradient(total, network.trainable_weights)
    )
    model = FinderModel(design, (Graph(export(design, network)[0]),), 0.25)
    save_model(tmp_path / "m", model, [network.get_weights()], "")
    learned = load_finder(tmp_path / "m").learned
    assert (learned.classes, learned.least_score) == (KINDS, 0.25)
    answers = learned.run(images), np.asarray(network(images)["answer"])
    if not name.endswith(
        "rcnn"
    ):  # Untrained proposals are all but tied, so their order may differ.
        np.testing.assert_allclose(*answers, atol=2e-3, rtol=1e-3)
    assert answers[0].shape == answers[1].shape


@pytest.mark.parametrize(
    ("name", "resnet", "millions"),
    [
        ("mask-rcnn", "resnet101", 63),
        ("faster-rcnn", "resnet50", 41),
        ("yolov4", "reduced", 64),
        ("yolov7", "reduced", 37),
        ("efficientdet-d1", "reduced", 6.6),
        ("efficientdet-d2", "reduced", 8.1),
        ("detr", "resnet50", 41),
        ("yolos", "reduced", 5.7),
    ],
)
def test_published_sizes(name, resnet, millions):
    network, _ = build_finder(FinderDesign(name, KINDS, 64, "zscale", 0, True, resnet))
    assert network.count_params() / 1e6 == pytest.approx(millions, rel=0.07)


@given(BOX, BOX)
def test_overlaps_agree_and_are_ordered(first, second):
    plain = float(boxes.iou(first, second))
    assert plain == pytest.approx(box_iou(first, second), abs=1e-4)
    assert (
        max(boxes.generalised_iou(first, second), boxes.complete_iou(first, second)) <= plain + 1e-4
    )


def test_regions_are_sampled_bilinearly():
    maps, box = np.random.default_rng(0).random((1, 16, 16, 3), "f4"), np.float32([10, 6, 38, 50])
    aligned = np.asarray(heads.align_regions({2: maps}, box[None, None], 7))[0, 0]
    x, y = (box[:2, None] + (box[2:] - box[:2])[:, None] * (np.arange(7) + 0.5) / 7) / 4 - 0.5
    expected = map_coordinates(maps[0, ..., 1], np.meshgrid(y, x, indexing="ij"), order=1)
    np.testing.assert_allclose(aligned[..., 1], expected, atol=1e-5)


def test_the_hungarian_match_is_one_to_one():
    guessed = np.float32([[[0, 0, 10, 10], [1, 1, 11, 11], [2, 2, 12, 12], [50, 50, 60, 60]]])
    guesses = heads.Guesses(np.full_like(guessed, 64), guessed, np.zeros((1, 4, 2), "f4"))
    truth = matchers.Truth(guessed[:, [1, 2, 3]], np.int32([[0, 0, -1]]))
    match = matchers.one_to_one(guesses, truth)
    assert np.where(match.positive, match.index, -1).tolist() == [[-1, 0, 1, -1]]


@pytest.mark.parametrize("channels", [1, 2])
def test_published_weights_fill_the_backbone(channels, tmp_path):
    image = keras.Input((64, 64, channels))
    network, weights = keras.Model(image, backbones.resnet(image, "resnet18")[5]), {}
    for layer in (layer for layer in network.layers if layer.weights):
        name, shape = layer.name.removeprefix("resnet-"), layer.weights[0].shape
        if len(shape) == 4:
            weights[f"{name}.weight"] = np.ones((shape[3], max(shape[2], 3), *shape[:2]), "f4")
        for n, part in enumerate(
            ("weight", "bias", "running_mean", "running_var") * (len(shape) == 1)
        ):
            weights[f"{name}.{part}"] = np.full(shape, n, "f4")
    save_file(weights, path := str(tmp_path / "w.safetensors"))
    backbones.load_resnet(network, fetch_resnet(path, "resnet18"))
    assert (network.get_layer("resnet-conv1").get_weights()[0] == 3 / channels).all()
    assert (network.get_layer("resnet-layer4.1.bn2").moving_variance.numpy() == 3).all()
    with pytest.raises(RgscaleError, match="no resnet50"):
        fetch_resnet(path, "resnet50")
