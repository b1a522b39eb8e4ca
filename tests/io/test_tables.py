import numpy as np
import pytest
from astropy.coordinates import Angle
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from rgscale import Flag, RgscaleError
from rgscale.io.labels import labels_from_paths, read_labels
from rgscale.io.tables import read_positions

TEXTS = {
    "plain": "ra,dec\n150.5,-0.25\n15,30\n",
    "windows": "\ufeffRA,Dec\r\n150.5,-0.25\r\n\r\n,\r\n15,30",
    "decimal commas": "RA (deg);DEC (deg)\n150,5;-0,25\n15;30\n",
    "title": "My list of ra and dec\n\nname\tra\tdec\na b\t150.5\t-0.25\nc\t15\t30\n",
    "pybdsf": "# PyBDSF\n# Epoch: J2000\n\n# Source_id, RA, DEC\n0, 150.5, -0.25\n1, 15, 30\n",
    "selavy": "#  id name ra_deg_cont dec_deg_cont comment\n#  --   --       [deg]        [deg]\n"
    "    1            150.5        -0.25\n    2    b          15           30\n",
    "vizier": "#T\nRAJ2000|DEJ2000\nh:m:s|d:m:s\n----|----\n10 02 00|-00 15 00\n1 0 0|+30 0 0\n",
    "letters": "ra,dec\n10h02m00s,-0d15m00s\n15d00m00s,+30d00m00s\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_tables_as_people_save_them(name, tmp_path):
    (tmp_path / "t.txt").write_bytes(TEXTS[name].encode())
    np.testing.assert_allclose(
        read_positions(tmp_path / "t.txt").positions(), [[150.5, 15], [-0.25, 30]]
    )


@given(ra=st.floats(0, 359.9), dec=st.floats(-90, 90), mark=st.sampled_from(": "))
def test_sexagesimal_positions(tmp_path_factory, ra, dec, mark):
    path = tmp_path_factory.getbasetemp() / "sexagesimal.csv"
    hours = Angle(ra, "deg").to_string("hour", sep=mark, precision=5)
    path.write_text(f"ra,dec\n{hours},{Angle(dec, 'deg').to_string(sep=mark, precision=4)}\n")
    np.testing.assert_allclose(read_positions(path).positions(), [[ra], [dec]], atol=1e-6)


@pytest.mark.parametrize("suffix", [".fits", ".xml", ".ecsv", ".parquet"])
def test_binary_tables_keep_units_and_gaps(suffix, tmp_path):
    table = Table({"RA": [np.pi], "DEC": [0.0]}, units={"RA": "rad"})
    table["n"] = MaskedColumn([7], mask=[True])
    table.write(tmp_path / f"t{suffix}", format="votable" if suffix == ".xml" else None)
    read = read_positions(tmp_path / f"t{suffix}")
    np.testing.assert_allclose(read.positions(), [[180], [0]])
    assert np.isnan(read.rows["n"][0])


def test_identifiers_keep_their_digits(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,ra,dec\n007,5853498713190525696,1,2\n8,,3,4\n")
    rows = read_positions(tmp_path / "t.csv").rows
    assert (rows["a"][0], rows["b"][0]) == ("007", "5853498713190525696")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n", "do not include ra and dec"),
        ("ra,dec\n1,2\n1,95\n", "dec is 95 in row 2"),
        ("ra,dec\n1,north\n", "'north' in row 1"),
        ("ra,dec\n150,5,2,5\n", "line 2 has 4 values"),
        ('name,ra,dec\n"a,1,2\nb,3,4\n', "line 2"),
    ],
)
def test_a_bad_table_is_named_with_its_cause(text, message, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(RgscaleError, match=f"t.csv: .*{message}"):
        read_positions(tmp_path / "t.csv").positions()


def test_labels_have_one_spelling(tmp_path):
    text = "File;Class;Fold;Bent\na;fr-ii;Test;yes\nb;Ring;0;0\nc; ring ;1;\nd;Ring;;1\ne;;;\n"
    (tmp_path / "l.csv").write_text(text)
    rows, _ = read_labels(tmp_path / "l.csv")
    assert rows["label"].tolist() == ["FRII", "Ring", "Ring", "Ring", ""]
    assert rows["fold"].tolist() == ["test", "0", "1", "", ""]
    np.testing.assert_array_equal(rows["manual_bent"], [1, 0, np.nan, 1, np.nan])


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (["d/COMP/1.fits", "d/BENT_WAT/1.fits", "d/Ring/1.png"], ["Compact", "Bent", "Ring"]),
        (["d/BENT_12.fits", "d/COMPACT_3.fits", "d/other.fits"], ["Bent", "Compact", ""]),
    ],
)
def test_labels_from_paths(files, labels):
    assert labels_from_paths(np.array(files)).tolist() == labels


@pytest.mark.parametrize(
    ("image", "table", "rows", "outside"),
    [
        ("askap-4-axes", "askap-4-axes.selavy.txt", 6, 1),
        ("askap-simulated", "askap-simulated.selavy.txt", 4, 0),
        ("askap-simulated", "askap-simulated.selavy.csv", 5, 1),
        ("askap-simulated", "selavy-vast.xml", 7, 7),
        ("askap-simulated", "selavy-no-rows.txt", 0, 0),
        ("parkes-nan-border", "aegean-catalogue.fits", 51, 0),
    ],
)
def test_real_catalogues(data, image, table, rows, outside, tmp_path):
    folder = data / "real-files"
    result = rgscale.classify(
        folder / f"{image}.fits", tmp_path / "o.fits", catalogue=folder / table
    )
    assert (len(result), np.count_nonzero(result["flags"] & Flag.OUTSIDE)) == (rows, outside)
