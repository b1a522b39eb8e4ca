import os
import re
import subprocess
import sys

import pytest
from astropy.table import Table

import rgscale
from tests.sky import command


def test_the_demo_runs_twice_in_one_folder(tmp_path):
    for _ in range(2):
        done = command("demo", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert re.search(r"\d+ Compact, \d+ FRI, \d+ FRII, \d+ Bent", done.stdout)
    assert done.stdout.endswith((tmp_path / "rgscale-demo.html").as_uri() + "\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify gone.fits --out c.fits", "gone.fits: No such file"),
        ("classify a.fits --out c.doc", "ends in .fits"),
        ("classify a.fits --out c.fits --grow-sigma 9", "--grow-sigma is 9"),
        ("classify a.fits --out c.fits --as-given", "--catalogue"),
        ("classify a.fits --out c.fits --memory lots", "--memory"),
        ("classify a.fits --out c.fits --model nowhere", "not a whole rgscale model"),
        ("simulate --out f.fits --survey lofar", "first, atca, askap"),
        ("tune --out r --grid rotation", "needs data"),
        ("classify a.fits --out c.fits --finder shipped", "--model"),
        ("classify https://example.invalid/a.fits --out c.fits", "only s3://"),
        ("report gone.fits --out p.html", "gone.fits: No such file"),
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
