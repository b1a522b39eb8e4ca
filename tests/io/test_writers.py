import subprocess

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from regions import Regions

import rgscale
from rgscale.core.columns import colour_of
from rgscale.io.catalogue import Spool
from rgscale.io.tables import read_table

TEXT = st.text("ab é,\"'<&銀", max_size=9).map(lambda text: "x" + text.strip())


@pytest.fixture(scope="module")
def awkward(field, catalogue, tmp_path_factory):
    """Options for a catalogue with a user's own odd columns."""
    table = catalogue["ra", "dec"][:6]
    table["note"], table["seen"] = ["<é>", "a'b", "", "銀", "x" * 90, "}"], [True, False] * 3
    table["byte"], table["big"] = np.arange(6, dtype="u1"), np.arange(6, dtype="u8") + 2**63
    table["ra"][0] = 3
    table.write(path := tmp_path_factory.mktemp("awkward") / "rows.ecsv")
    return {"catalogue": path}


def test_fitsverify_finds_no_fault(program, field, awkward, tmp_path):
    rgscale.classify(field[0], tmp_path / "c.fits", **awkward)
    files = [*tmp_path.glob("*.fits"), field[0]]
    done = subprocess.run([program("fitsverify"), *files], capture_output=True, text=True)
    assert done.stdout.count("0 warning(s) and 0 error(s)") == 4, done.stdout


def test_votlint_finds_no_fault(program, field, awkward, tmp_path):
    rgscale.classify(field[0], tmp_path / "c.xml", **awkward)
    for name in ("c.xml", "c.components.xml", "c.fields.xml"):
        done = subprocess.run([program("stilts"), "votlint", tmp_path / name], capture_output=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_regions_read_back_coloured_by_class(field, catalogue, tmp_path):
    rgscale.classify(field[0], tmp_path / "c.reg")
    regions = Regions.read(tmp_path / "c.reg")
    assert [each.visual["edgecolor"] for each in regions] == list(
        map(colour_of, catalogue["label"])
    )
    np.testing.assert_allclose([each.center.ra.deg for each in regions], catalogue["ra"].value)
    assert regions[0].meta["text"].startswith(catalogue["name"][0])


def test_a_files_name_cannot_end_a_region(tmp_path):
    PIL.Image.fromarray(np.pad(np.full((5, 5), 200, "u1"), 30)).save(
        tmp_path / "a}; circle(1,1,1) {.png"
    )
    rgscale.classify(tmp_path, tmp_path / "c.reg")
    assert len(Regions.read(tmp_path / "c.reg")) == 1


@pytest.mark.parametrize("suffix", [".fits", ".xml", ".csv", ".ecsv", ".parquet"])
@given(batches=st.lists(st.lists(TEXT, max_size=3), min_size=1, max_size=3))
def test_batches_of_any_width_read_back(suffix, batches, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    spool, texts = Spool(folder / "spool"), [text for batch in batches for text in batch]
    for batch in batches:
        sizes = np.array([len(text) for text in batch], "i4")
        spool.add({"text": np.array(batch, str), "size": sizes, "third": np.float32(sizes / 3)})
    spool.write(folder / f"spooled{suffix}", {}, {})
    rows = read_table(folder / f"spooled{suffix}", lambda names: "size" in names, "size").rows
    if suffix == ".fits":
        texts = [text.encode("ascii", "backslashreplace").decode() for text in texts]
    assert rows["text"].tolist() == texts
    np.testing.assert_allclose(rows["third"], rows["size"] / 3, 1e-6)
