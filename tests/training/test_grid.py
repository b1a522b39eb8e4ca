import numpy as np
import pytest

from rgscale import RgscaleError
from rgscale.training.grid import load_grid
from rgscale.training.xor import XorRecipe, descend


def grid(tmp_path, text, **overrides):
    (tmp_path / "g.toml").write_text(text)
    return load_grid(str(tmp_path / "g.toml"), overrides, {})


@pytest.mark.parametrize(
    ("name", "networks"), [("rotation", 3), ("guidance", 8), ("thresholding", 2), ("xor", 5)]
)
def test_the_papers_grids(name, networks):
    loaded = load_grid(name, {}, {})
    assert (len(set(loaded.recipes.values())), loaded.file.seeds) == (networks, 20)


def test_sweeps_cross_networks_and_options_win(tmp_path):
    text = "[defaults]\nepochs=9\n[networks.a]\n[networks.b]\ndropout=0.1\n[sweep]\nsize=[32,48]"
    recipes = grid(tmp_path, text, epochs=2).recipes
    assert list(recipes) == ["a,size=32", "a,size=48", "b,size=32", "b,size=48"]
    last = recipes["b,size=48"]
    assert (last.size, last.dropout, last.epochs) == (48, 0.1, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[defaults]\nlearning_rat = 0.1", "Did you mean 'learning_rate'"),
        ("seed = 3", "Did you mean 'seeds'"),
        ("epochs = 3", r"under \[defaults\]"),
        ("[networks.a]\nnetwork = 'cnn'", "a: network is 'cnn'.*'scnn'"),
        ("[networks.'../a']", "cannot name a network"),
        ("baseline = 'b'\n[networks.a]", "Choose from: a"),
        ("[defaults]\nnetwork = 'unet'", 'Put task = "finder"'),
        ("task = 'Finder'\n[defaults]\nNetwork = 'YOLOv4'\ncrop = 100", "multiples of 32"),
        ("[networks", "not valid TOML"),
    ],
)
def test_a_faulty_grid_is_refused_with_its_cause(text, message, tmp_path):
    with pytest.raises(RgscaleError, match=f"g.toml: .*{message}"):
        grid(tmp_path, text)


def test_xor_steps_down_the_true_gradient():
    def loss(w):
        inputs = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
        hidden = 1 / (1 + np.exp(-inputs @ w[:9].reshape(3, 3)))
        output = 1 / (1 + np.exp(-hidden @ w[9:12] - w[12]))
        errors = output - [0, 1, 1, 0], hidden[:, 0] - [1, 1, 1, 0], hidden[:, 1] - [0, 1, 1, 1]
        return np.dot([0.25, 0.5, 0.25], np.square(errors)).sum() / 2

    start = np.random.default_rng(7).uniform(size=13)
    gradient = np.array([loss(start + d) - loss(start - d) for d in 1e-6 * np.eye(13)]) / 2e-6
    losses, _ = descend(XorRecipe(weights=(0.25, 0.5, 0.25), epochs=2), (3, 7))
    np.testing.assert_allclose(4 * losses[1], [loss(start), loss(start - 0.1 * gradient)])
