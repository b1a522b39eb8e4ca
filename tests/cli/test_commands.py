import os
import re
import subprocess
import sys
from pathlib import Path

import PIL.Image
import pytest
from astropy.table import Table

import rgscale
from rgscale.core.columns import COLUMNS
from rgscale.training.grid import GridFile
from rgscale.training.recipe import Recipe
from tests.sky import command

DOCS = Path(__file__).parents[2] / "docs"


def test_the_demo_runs_twice_in_one_folder(tmp_path):
    for _ in range(2):
        done = command("demo", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert re.search(r"\d+ Compact, \d+ FRI, \d+ FRII, \d+ Bent", done.stdout)
    assert PIL.Image.open(tmp_path / "rgscale-demo.png").width > 1000


def test_simulate_preprocess_classify(tmp_path):
    for line in (
        "simulate --out f.fits --survey askap --size 900 --seed 4",
        "preprocess f.fits --out s.zarr --tile 300 --workers 2 --memory 2GB",
        "classify s.zarr --out c.ecsv",
    ):
        done = command(*line.split(), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert f"c.ecsv: {len(Table.read(tmp_path / 'c.ecsv'))} sources" in done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify gone.fits --out c.fits", "gone.fits: No such file"),
        ("classify a.fits --out c.doc", "ends in .fits"),
        ("classify a.fits --out c.fits --grow-sigma 9", "--grow-sigma is 9"),
        ("classify a.fits --out c.fits --as-given", "--catalogue"),
        ("classify a.fits --out c.fits --memory lots", "--memory"),
        ("classify a.fits --out c.fits --model nowhere", "not a whole rgscale model"),
        ("simulate --out f.fits --survey lofar", "first, askap"),
        ("tune --out r --grid rotation", "needs data"),
        ("evaluate nowhere", "no such folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(line, message, tmp_path):
    done = command(*line.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), os.listdir(tmp_path)) == (1, 1, [])
    assert message in done.stderr


def test_a_second_run_compiles_nothing_and_imports_no_trainer(field, catalogue, tmp_path):
    script = f"""
import sys, rgscale, rgscale.cli.main
assert not {{"numpy", "astropy"}} & set(sys.modules)
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    rgscale.classify({str(field[0])!r})
assert not compiled.buffer
rgscale.preprocess({str(field[0])!r}, "s.zarr")
assert not {{"tensorflow", "keras", "ray"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_shipped_model_scores_on_the_test_images(data, tmp_path):
    labels = data / "radio-galaxy-dataset/labels.csv"
    table = Table.read(labels)
    files = [labels.parent / name for name in table["file"][table["fold"] == "test"]]
    rgscale.preprocess(files, tmp_path / "s.zarr", labels=labels)
    done = command("evaluate", tmp_path / "s.zarr", "--fold", "test")
    assert "400 galaxies" in done.stdout
    assert float(re.search(r"accuracy ([\d.]+)%", done.stdout)[1]) >= 84


def test_the_docs_name_every_column_flag_and_grid_key():
    pages = {
        "catalogue.md": [*COLUMNS, *(flag.name for flag in rgscale.Flag)],
        "training.md": [*Recipe.model_fields, *GridFile.model_fields],
    }
    for page, names in pages.items():
        text = (DOCS / page).read_text()
        assert [name for name in names if not re.search(rf"`\[?{name}\b", text)] == []
