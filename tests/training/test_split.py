import logging
import shutil

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from rgscale import RgscaleError
from rgscale.store.read import Store
from rgscale.training.dataset import load_examples
from rgscale.training.grid import GridFile
from rgscale.training.split import split_galaxies
from tests.sky import sky, write

LABELS = np.repeat(["a", "b"], [140, 60])


def sides(folds=("",), pairs=(), seed=0, labels=LABELS, **chosen):
    pairs = np.reshape(pairs, (-1, 2)).astype(int)
    folds = np.resize(folds, len(labels))
    side = np.full(len(labels), "dropped", object)
    for name, galaxies in split_galaxies(labels, folds, pairs, labels, chosen, seed).items():
        side[galaxies] = name
    return side


@given(st.lists(st.tuples(*[st.integers(0, 199)] * 2), max_size=30), st.integers(0, 99))
def test_a_drawn_split_is_stratified_seeded_and_keeps_pairs_together(pairs, seed):
    side = sides(pairs=pairs, seed=seed)
    assert side.tolist() == sides(pairs=pairs, seed=seed).tolist()
    assert all(side[first] == side[second] != "dropped" for first, second in pairs)
    for split in ("validation", "test"):
        assert 14 <= np.sum(side[:140] == split) < 28
        assert 6 <= np.sum(side[140:] == split) < 20


@pytest.mark.parametrize(
    ("folds", "chosen", "expected"),
    [
        (["0", "1", "test"], {}, ["validation", "train", "test"]),
        (["10", "2", "3"], {}, ["test", "validation", "train"]),
        (["val", "train", "test"], {}, ["validation", "train", "test"]),
        (["0", "1", "test"], {"validation": "1"}, ["train", "validation", "test"]),
        (["0", "1", "2", "test"], {"test": "2"}, ["validation", "train", "test", "dropped"]),
    ],
)
def test_folds_decide(folds, chosen, expected):
    assert sides(folds, **chosen).tolist() == np.resize(expected, 200).tolist()


def test_validation_is_drawn_from_training_where_no_fold_gives_it():
    side = sides(["train", "test"])
    assert set(side[1::2]) == {"test"}
    assert set(side[::2]) == {"train", "validation"}


def test_a_pair_that_folds_part_loses_its_training_member(caplog):
    with caplog.at_level(logging.INFO):
        side = sides(["0", "1", "test"], [(1, 2), (3, 4), (5, 6), (7, 10)])
    assert np.flatnonzero(side == "dropped").tolist() == [1, 4, 6]
    assert "Dropped 2 training and 1 validation" in caplog.text


def test_a_class_too_small_is_refused():
    with pytest.raises(RgscaleError, match="'c' is too small"):
        sides(labels=np.append(LABELS, ["c", "c"]))


def test_copies_neighbours_and_supplied_features(class_folders, tmp_path):
    folder = shutil.copytree(class_folders, tmp_path / "data")
    write(folder / "Blob/copy.fits", np.rot90(fits.getdata(folder / "Blob/0.fits")), CRVAL1=200.0)
    write(folder / "Blob/near.fits", sky((101, 101), [(50, 50, 70)]), CRVAL1=0.05, CRVAL2=0.0)
    files = sorted(folder.glob("*/*.fits"))
    folds = [{"0": "test", "1": "val"}.get(file.stem, "train") for file in files]
    cores = [{"0": 50, "2": 9}.get(file.stem, np.nan) for file in files]
    columns = [list(map(str, files)), [file.parent.name for file in files], folds, cores]
    Table(columns, names=["file", "label", "fold", "n_cores"]).write(folder / "labels.csv")
    rgscale.preprocess(folder, tmp_path / "s.zarr", cutouts=True)
    splits, table, _ = load_examples(Store(tmp_path / "s.zarr"), GridFile())
    examples = splits[""]
    assert [files[n].stem for n in np.flatnonzero(table["split"] == "dropped")] == ["copy", "near"]
    assert examples.features[0, 2] == 50
    assert examples.feature_scale()[:, 2].sum() == 9  # The test galaxy's 50 sets no scale.
