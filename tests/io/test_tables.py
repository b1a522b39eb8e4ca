import gzip

import numpy as np
import pytest
from astropy.coordinates import Angle
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from rgscale import Flag, RgscaleError
from rgscale.io import table_formats
from rgscale.io.labels import labels_from_paths, read_labels
from rgscale.io.positions import read_positions


def degrees(path, chosen=None):
    positions = read_positions(path, chosen)
    return positions.of(positions.table.rows)


TEXTS = {
    "plain": "ra,dec\n150.5,-0.25\n15,30\n",
    "windows": "\ufeffRA,Dec\r\n150.5,-0.25\r\n\r\n,\r\n15,30",
    "decimal commas": "RA (deg);DEC (deg)\n150,5;-0,25\n15;30\n",
    "title": "My list of ra and dec\n\nname\tra\tdec\na b\t150.5\t-0.25\nc\t15\t30\n",
    "pybdsf": "# PyBDSF\n# Epoch: J2000\n\n# Source_id, RA, DEC\n0, 150.5, -0.25\n1, 15, 30\n",
    "selavy": "#  id name ra_deg_cont dec_deg_cont comment\n#  --   --       [deg]        [deg]\n"
    "    1            150.5        -0.25\n    2    b          15           30\n",
    "vizier": "#T\nRAJ2000|DEJ2000\nh:m:s|d:m:s\n----|----\n10 02 00|-00 15 00\n1 0 0|+30 0 0\n",
    "first": "#  RA          Dec       P(S)  Field\n10 02 00.000 -00 15 00.00 0.014 a\n"
    "01 00 00.000 +30 00 00.00 0.5 b\n",
    "two forms": "_RAJ2000,_DEJ2000,ra_hms,dec_dms\n150.5,-0.25,10:02:00,-0:15:00\n"
    "15,30,1:0:0,30:0:0",
    "qualified": "e_ra,RA_radio,Dec_radio\n1,150.5,-0.25\n1,15,30\n",
    "letters": "ra,dec\n10h02m00s,-0d15m00s\n15d00m00s,+30d00m00s\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_tables_as_people_save_them(name, tmp_path):
    (tmp_path / "t.txt").write_bytes(TEXTS[name].encode())
    np.testing.assert_allclose(degrees(tmp_path / "t.txt"), [[150.5, 15], [-0.25, 30]])


@given(ra=st.floats(0, 359.9), dec=st.floats(-90, 90), mark=st.sampled_from(": "))
def test_sexagesimal_positions(tmp_path_factory, ra, dec, mark):
    path = tmp_path_factory.getbasetemp() / "sexagesimal.csv"
    hours = Angle(ra, "deg").to_string("hour", sep=mark, precision=5)
    path.write_text(f"ra,dec\n{hours},{Angle(dec, 'deg').to_string(sep=mark, precision=4)}\n")
    np.testing.assert_allclose(degrees(path), [[ra], [dec]], atol=1e-6)


@pytest.mark.parametrize("suffix", [".fits", ".xml", ".ecsv", ".parquet"])
def test_binary_tables_keep_units_and_gaps(suffix, tmp_path):
    table = Table({"RA": [np.pi], "DEC": [0.0]}, units={"RA": "rad"})
    table["n"] = MaskedColumn([7], mask=[True])
    table.write(tmp_path / f"t{suffix}", format="votable" if suffix == ".xml" else None)
    read = read_positions(tmp_path / f"t{suffix}").table
    np.testing.assert_allclose(degrees(read.path), [[180], [0]])
    assert np.isnan(read.rows["n"][0])


def test_identifiers_keep_their_digits(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,ra,dec\n007,5853498713190525696,1,2\n8,,3,4\n")
    rows = read_positions(tmp_path / "t.csv").table.rows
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
        degrees(tmp_path / "t.csv")


def test_labels_have_one_spelling(tmp_path):
    text = "File;Class;Fold;Bent\na;fr-ii;Test;yes\nb;Ring;0;0\nc; ring ;1;\nd;Ring;;1\ne;;;\n"
    text += "f;WAT\ng;nat\nh;FR I"
    (tmp_path / "l.csv").write_text(text)
    rows, _ = read_labels(tmp_path / "l.csv")
    assert rows["label"].tolist() == ["FRII", "Ring", "Ring", "Ring", "", "Bent", "Bent", "FRI"]
    assert rows["fold"][:5].tolist() == ["test", "0", "1", "", ""]
    np.testing.assert_array_equal(rows["manual_bent"][:5], [1, 0, np.nan, 1, np.nan])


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


@pytest.mark.parametrize("names", ["ra,dec,RAJ2000,DEJ2000", "ra_host,dec_host,ra_radio,dec_radio"])
def test_rival_positions_are_listed_and_can_be_chosen(names, tmp_path):
    (tmp_path / "t.csv").write_text(f"{names}\n1,2,3,4\n")
    ra, _, *chosen = names.split(",")
    with pytest.raises(RgscaleError, match=f"{ra}, {chosen[0]} and .*--position-columns"):
        degrees(tmp_path / "t.csv")
    np.testing.assert_array_equal(degrees(tmp_path / "t.csv", ",".join(chosen)), [[3], [4]])


@pytest.mark.parametrize("suffix", [".csv", ".fits", ".parquet"])
@given(size=st.integers(1, 30), cells=st.integers(3, 40))
def test_batches_hold_the_whole_table_in_one_type(suffix, size, cells, tmp_path_factory):
    table = Table({"ra": np.arange(size) + 0.5 * (np.arange(size) > 20), "dec": np.zeros(size)})
    table["note"] = ["7"] * (size - 1) + ["seven"]
    table.write(path := tmp_path_factory.getbasetemp() / f"batches{suffix}", overwrite=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_formats, "BATCH_CELLS", cells)
        batches = list(read_positions(path).table.batches())
    assert len(batches) == -(-size // (cells // 3))
    for name in table.colnames:
        assert len({rows[name].dtype.kind for rows in batches}) == 1
        assert [value for rows in batches for value in rows[name]] == table[name].tolist()


def promising(path, rows):
    header = fits.table_to_hdu(Table({"ra": [1.0], "dec": [2.0]})).header
    header["NAXIS2"] = rows
    path.write_bytes((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("t.fits", lambda path: promising(path, 10**12), "over 50,000,000 rows"),
        ("t.fits", lambda path: promising(path, 10**7), "truncated"),
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(bytes(10**7))), "inflates over"),
        ("t.csv", lambda path: path.write_bytes(b"1" * 10**7), "a line is over"),
        ("t.csv", lambda path: path.write_text("ra,dec,x\n1,2," + "a" * 5000), "a cell is over"),
    ],
)
def test_a_table_past_a_limit_is_refused(name, make, message, tmp_path):
    make(tmp_path / name)
    with pytest.raises(RgscaleError, match=f"{name}: .*{message}"):
        degrees(tmp_path / name)
