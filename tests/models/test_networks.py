import json
import shutil
from dataclasses import replace

import keras
import numpy as np
import pytest

from rgscale import RgscaleError
from rgscale.core.columns import CLASSES
from rgscale.models import graph
from rgscale.models.export import lite_graph
from rgscale.models.graph import Graph
from rgscale.models.networks import GUIDE, average_views, build_network, feature_loss
from rgscale.models.saved import WEIGHTS, load_model, load_weights, save_model
from rgscale.training.classifier import losses_of
from rgscale.training.recipe import Recipe

PARAMETERS = {
    "scnn": 18_487_875,
    "acnn": 18_487_875,
    "wcnn": 18_488_475,
    "mhcnn": 30_941_254,
    "mcnn": 18_487_875,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_papers_networks_have_its_parameters(name):
    network = build_network(Recipe(network=name, backbone="paper").architecture(CLASSES))
    assert sum(np.prod(weight.shape) for weight in network.trainable_weights) == PARAMETERS[name]


@pytest.mark.parametrize("name", PARAMETERS)
def test_the_papers_networks_train_save_and_reload(name, tmp_path):
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    # The heads are the same on any backbone, and the paper's takes 20 s a network.
    recipe = Recipe(network=name, backbone="paper" if name == "scnn" else "small")
    architecture = recipe.architecture(CLASSES)
    network = build_network(architecture)
    network.compile("nadam", *losses_of(network, recipe))
    images = np.random.default_rng(0).random((1, *architecture.shape), "f4")
    targets = {output: np.eye(1, 4, dtype="f4") for output in network.output}
    before = network.get_weights()
    for _ in range(2):
        network.train_on_batch(images, targets)
    weights = network.get_weights()
    unchanged = sum(np.array_equal(old, new) for old, new in zip(before, weights, strict=True))
    assert unchanged == (len(network.get_layer(GUIDE).weights) if name == "wcnn" else 0)
    (expected, *_) = (np.asarray(answer) for _, answer in sorted(network(images).items()))
    graphs, plain = (Graph(lite_graph(architecture, weights)),), load_model()
    save_model(
        tmp_path / "m", replace(plain, architecture=architecture, graphs=graphs), [weights], ""
    )
    model = load_model(tmp_path / "m")
    rounding = 1e-4 if recipe.is_large else 0.03  # A small network's graph has 8-bit weights.
    np.testing.assert_allclose(model.graphs[0].run(images), expected, atol=rounding)
    if name == "scnn":
        with pytest.MonkeyPatch.context() as patch:  # Keras then runs it, though on the CPU here.
            patch.setattr(graph, "has_gpu", lambda: True)
            patch.setattr(graph, "GPU_BATCH", 2)
            patch.setattr(Graph, "_on_cpu", None)
            np.testing.assert_allclose(model.graphs[0].run(images), expected, atol=1e-4)
    reloaded = build_network(model.architecture)
    reloaded.set_weights(load_weights(tmp_path / "m" / WEIGHTS))
    np.testing.assert_array_equal(sorted(reloaded(images).items())[0][1], expected)
    shutil.rmtree(tmp_path / "m")


@pytest.mark.parametrize("name", PARAMETERS)
def test_dropout_acts_in_training_but_never_in_a_guide(name):
    network = build_network(Recipe(network=name, size=16).architecture(CLASSES))
    images = np.random.default_rng(0).random((8, 16, 16, 1), "f4")
    first, second = (network(images, training=True) for _ in range(2))
    assert not any(np.allclose(first[output], second[output]) for output in first)
    if name == "wcnn":
        trained, used = (network.get_layer(GUIDE)(images, training=mode) for mode in (True, False))
        np.testing.assert_array_equal(trained["features"], used["features"])


def test_the_feature_loss_is_the_papers_and_skips_gaps():
    truth = np.array([[1, 0.5, 0.2, 0], [np.nan] * 4], "f4")
    losses = feature_loss(truth, np.array([[0.8, 0.3, 0.2, 0.1]] * 2, "f4"))
    np.testing.assert_allclose(losses, [(-np.log(0.8) + 0.04 + 0.01) / 4, 0], rtol=1e-5)


def test_eight_views_make_turns_and_mirrors_alike():
    network = average_views(build_network(Recipe(size=16).architecture(CLASSES)), 8)
    image = np.random.default_rng(0).random((16, 16, 1), "f4")
    answers = np.asarray(
        network(np.stack([image, np.rot90(image), image[::-1], image**4]))["classes"]
    )
    np.testing.assert_allclose(answers[1:3], answers[[0, 0]], atol=1e-6)
    assert abs(answers[3] - answers[0]).max() > 1e-5


def test_the_shipped_model_is_a_small_mcnn():
    assert load_model().architecture.network == "mcnn"
    assert sum(path.stat().st_size for path in load_model().folder.iterdir()) < 5e6


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    damaged, newer = (shutil.copytree(load_model().folder, tmp_path / name) for name in "ab")
    (damaged / "graph-0.tflite").write_bytes(b"nonsense")
    with pytest.raises(RgscaleError, match="not a whole rgscale model"):
        load_model(damaged)
    (newer / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(RgscaleError, match="Upgrade"):
        load_model(newer)


def test_a_small_model_leaves_the_gpu_alone(monkeypatch):
    monkeypatch.setattr(graph, "has_gpu", lambda: True)
    monkeypatch.setattr(Graph, "_on_gpu", None)
    model = load_model()
    assert model.probabilities(np.zeros((1, *model.architecture.shape), "f4")).shape == (1, 4)
