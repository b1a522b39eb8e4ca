import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from astropy.table import Table

import rgscale
from rgscale import IncompleteError, RgscaleError
from rgscale.cluster.ray_session import ray_session
from rgscale.core.scenes import KINDS
from rgscale.models.saved import WEIGHTS, load_finder, load_model, load_weights
from tests.sky import assert_same, command, sky, write

QUICK = "seeds = 1\n[defaults]\nsize = 16\nepochs = 3\nbatch_size = 8\n"


def grid(folder, text):
    (folder / "grid.toml").write_text(text)
    return folder / "grid.toml"


def results(run):
    return Table.read(run / "results.csv")


@pytest.fixture(scope="module")
def ray():
    with ray_session(None, 2):
        yield


@pytest.fixture(scope="module")
def run(ray, labelled_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    text = QUICK.replace("epochs = 3", "epochs = 25\nlearning_rate = 0.005\npatience = 25")
    text += "[networks]\nplain = {}\nwide = {network = 'wcnn', derotate = true, masked = true}\n"
    rgscale.tune(labelled_store, out=folder / "run", grid=grid(folder, text), seeds=2)
    return folder / "run"


def test_a_run_holds_its_results_figures_and_logs(run):
    table = results(run)
    assert table["network"].tolist() == ["plain", "plain", "wide", "wide"]
    assert table["accuracy"].mean() > 0.8
    for name in ("macro_f1", "macro_f1_paper", "recall_blob", "overfitting", "epochs", "seconds"):
        assert np.isfinite(table[name]).all()
    assert np.isfinite(table["mse_n_cores"][2:]).all()
    assert "against plain" in (run / "summary.md").read_text()
    assert {"confusion.png", "loss_curves.png", "violin_epochs.png"} < set(
        os.listdir(run / "figures")
    )
    assert len(list(run.glob("tensorboard/*/events.*"))) == 4


def test_the_best_model_classifies_with_its_own_classes(run, class_folders, field):
    assert rgscale.evaluate(class_folders, model=run / "model").meta["accuracy"] > 0.85
    table = rgscale.classify(field[0], model=run)
    total = (table["p_blob"] + table["p_double"] + table["p_compact"])[table["label"] != ""]
    np.testing.assert_allclose(total, 1, 1e-5)
    assert "class prior: Blob 50%, Double 50%" in (run / "model/card.md").read_text()


def test_a_seed_repeats_even_when_streamed_from_the_store(run, labelled_store, tmp_path):
    again = rgscale.tune(
        labelled_store, out=tmp_path / "r", grid=run.parent / "grid.toml", memory=1
    )
    assert again["loss"].tolist() == results(run)["loss"][::2].tolist()
    assert len(set(results(run)["loss"])) == 4


def test_other_settings_do_not_mix_into_a_run(run, labelled_store):
    with pytest.raises(RgscaleError, match="other settings"):
        rgscale.tune(labelled_store, out=run, grid=run.parent / "grid.toml", epochs=1)
    assert len(os.listdir(run / "trials")) == 4


def test_fine_tuning_starts_from_the_model(run, labelled_store, tmp_path):
    still = grid(tmp_path, "seeds = 1\n[defaults]\nlearning_rate = 1e-9\nepochs = 1")
    table = rgscale.tune(labelled_store, out=tmp_path / "r", grid=still, from_model=run)
    assert table["epochs"].tolist() == [1]
    before, after = (
        np.load(folder / "model/weights.npz")["arr_0"] for folder in (run, tmp_path / "r")
    )
    np.testing.assert_allclose(after, before, atol=1e-6)


def test_each_fold_validates_one_network_of_an_ensemble(ray, class_folders, tmp_path):
    files = sorted(class_folders.glob("*/*.fits"))
    rows = [(str(file), file.parent.name, int(file.stem) % 3) for file in files]
    Table(rows=rows, names=["file", "label", "fold"]).write(tmp_path / "l.csv")
    rgscale.preprocess(files, tmp_path / "s.zarr", cutouts=True, labels=tmp_path / "l.csv")
    text = "cross_validate = true\n" + QUICK + "degrade = 0.5\naugment = 'any'\nscaling = 'clipped'"
    table = rgscale.tune(tmp_path / "s.zarr", out=tmp_path / "r", grid=grid(tmp_path, text))
    assert (
        table["fold"].tolist()
        == [graph.fold for graph in load_model(tmp_path / "r").graphs]
        == ["0", "1"]
    )
    split = Table.read(tmp_path / "r/split.csv")
    assert set(split.iterrows("split_0", "split_1")) == {
        ("validation", "train"),
        ("train", "validation"),
        ("test", "test"),
    }


def test_a_failed_trial_is_reported_and_the_rest_are_kept(ray, class_folders, tmp_path):
    text = QUICK + "[networks]\ngood = {network = 'mhcnn'}\nbad = {learning_rate = 1e30}\n"
    with pytest.raises(IncompleteError, match=r"1 of 2 trials failed(.|\n)*bad, seed 0: .*finite"):
        rgscale.tune(class_folders, out=tmp_path / "r", grid=grid(tmp_path, text))
    assert results(tmp_path / "r")["status"].tolist() == ["done", "failed"]
    assert "FAILED" in (tmp_path / "r/summary.md").read_text()


def test_a_trial_is_retried(ray, tmp_path):
    from rgscale.training.runner import run_trials
    from rgscale.training.task import Outcome, Trial

    class FailsOnce:
        def run(self, trial):
            if not trial.settings.exists():
                trial.settings.touch()
                os._exit(1)
            return Outcome([{"answer": 42}], {})

    finished = []
    trials = [Trial("a", (0,), tmp_path / "tried")]
    errors = run_trials(
        FailsOnce(), trials, {"CPU": 1}, lambda _, outcome: finished.append(outcome)
    )
    assert (errors, [outcome.rows[0]["answer"] for outcome in finished]) == ({}, [42])


def test_a_local_ray_listens_only_on_loopback(ray):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            listening += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
    assert listening
    assert set(listening) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.parametrize(
    ("names", "text", "message"),
    [
        (["one/1.fits", "one/2.fits"], "", "no labels"),
        (["Ring/1.fits", "FRI/1.fits"], "", "too small to split"),
        (["FRIII/1.fits", "FRI/1.fits"], "classes = ['FRI', 'FRII']", "unknown label 'FRIII'"),
    ],
)
def test_unusable_data_is_refused_before_any_trial(names, text, message, tmp_path):
    for seed, name in enumerate(names):
        write(tmp_path / "data" / name, sky((60, 60), [(30, 30, 50)], seed), CRVAL1=float(seed))
    with pytest.raises(RgscaleError, match=message):
        rgscale.tune(tmp_path / "data", out=tmp_path / "r", grid=grid(tmp_path, text))
    assert not (tmp_path / "r").exists()


def test_a_folder_that_is_not_a_run_is_never_written_to(tmp_path):
    (tmp_path / "model").write_text("mine")
    with pytest.raises(RgscaleError, match="not a run"):
        rgscale.tune(out=tmp_path, grid="xor", overwrite=True)
    assert os.listdir(tmp_path) == ["model"]


def test_a_killed_run_resumes_without_repeating_trials(tmp_path):
    arguments = ["tune", "--grid", "xor", "--out", tmp_path / "r", "--workers", "1"]
    first = subprocess.Popen([sys.executable, "-m", "rgscale", *arguments], start_new_session=True)
    while not (done := list(tmp_path.glob("r/trials/[!.]*/rows.json"))):
        assert first.poll() is None
        time.sleep(0.05)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    written = done[0].stat().st_mtime_ns
    second = command(*arguments)
    assert (second.returncode, done[0].stat().st_mtime_ns) == (0, written)
    assert "of 5 trials are already done" in second.stderr
    assert results(tmp_path / "r")["converged"].tolist() == ["True"] * 100
    assert (tmp_path / "r/figures/loss_bands.png").exists()


TWO_NODES = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=2, num_gpus=1, object_store_memory=2 * 10**8, include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def two_nodes():
    """Two nodes on loopback, each with one logical GPU."""
    environment = os.environ | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", TWO_NODES], env=environment, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address, environment


def test_trials_share_the_gpus_of_two_nodes(two_nodes, labelled_store, tmp_path):
    address, environment = two_nodes
    options = ["--grid", grid(tmp_path, QUICK), "--seeds", 4, "--address", address]
    done = command("tune", labelled_store, "--out", tmp_path / "r", *options, env=environment)
    assert done.returncode == 0, done.stderr
    table = results(tmp_path / "r")
    assert len(set(table["node"])) == 2
    assert table["gpu"].tolist() == [0] * 4


def test_a_run_has_a_page(run, tmp_path):
    page = rgscale.report(run, tmp_path / "p.html").read_text()
    assert page.count("data:image/png") == len(os.listdir(run / "figures"))
    assert "<td>wide</td>" in page and "Model card" in page


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("annotated"), {"size": 400, "density": 3000}
    for seed, split in enumerate(("train", "val", "test")):
        rgscale.simulate(folder / f"{split}.fits", survey="atca", seed=seed, masks=True, **options)
    return folder


def test_the_shipped_detector_is_fine_tuned_to_other_classes(ray, annotated, tmp_path):
    text = f"task = 'finder'\nseeds = 1\nclasses = {list(KINDS)}\n[defaults]\ncrop = 64\n"
    text += "crops = 32\nepochs = 1\nlearning_rate = 1e-9\n"
    rgscale.tune(annotated, out=tmp_path / "r", grid=grid(tmp_path, text), from_model="detector")
    old, new = (load_finder(name) for name in ("detector", tmp_path / "r"))
    assert (new.architecture.classes, new.architecture.scaling) == (KINDS, "peaks")
    np.testing.assert_allclose(
        *(load_weights(m.folder / WEIGHTS)[0] for m in (old, new)), atol=1e-6
    )


@pytest.mark.parametrize("network", ["unet", "faster-rcnn"])
def test_a_finder_is_tuned_evaluated_reported_and_used(network, ray, annotated, tmp_path):
    text = "task = 'finder'\nseeds = 1\n[defaults]\ncrop = 64\nscaling = 'noise'\nbatch_size = 4\n"
    text += "epochs = 1\ncrops = 600\nlearning_rate = 0.01\ndice = 1\nwidth = 4\n[sweep]\n"
    names = [network, "threshold"] if network == "unet" else [network]
    text += "mosaic = [true]\nwindow = [96]\nviews = [2]\n" * (network != "unet")
    table = rgscale.tune(
        annotated, out=tmp_path / "r", grid=grid(tmp_path, f"{text}network = {names}")
    )
    assert table["parameters"][0] > 1e4 and table["operations_a_pixel"][0] > 1e3
    assert all(table["object_f1_any"] > (0.5 if network == "unet" else 0))
    scores = rgscale.evaluate(annotated, model=tmp_path / "r")
    assert scores.meta["object_f1"] == pytest.approx(table["object_f1"][0])
    assert {"ATCA", "10 to 30 sigma"} < set(scores["subset"])
    assert 'alt="examples"' in rgscale.report(tmp_path / "r", tmp_path / "p.html").read_text()
    field = annotated / "test.fits"
    whole, tiled = (rgscale.classify(field, finder=tmp_path / "r", tile=n) for n in (2048, 150))
    assert_same(tiled, whole)
    assert "compact" in whole["found_as"]
    with pytest.raises(RgscaleError, match="--finder"):
        rgscale.classify(field, model=tmp_path / "r")
