import os

import numpy as np
import PIL.Image
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

import rgscale
from rgscale import Flag, IncompleteError, RgscaleError
from rgscale.finding.fragments import Finder
from rgscale.pipelines import units
from rgscale.pipelines.measure import iau_name
from tests.sky import RMS, assert_same, header, sky, write

SUFFIXES = [".fits", ".xml", ".vot", ".csv", ".ecsv", ".parquet"]
SHAPE = 400, 400
BLOBS = [(185, 200, 60, 2), (215, 200, 50, 2), (60, 60, 40)]


@pytest.fixture
def image(tmp_path):
    pixels = sky(SHAPE, BLOBS)
    pixels[350:] = np.nan
    return write(tmp_path / "a.fits", pixels)


def positions(path, places, **columns):
    ra, dec = WCS(header(SHAPE)).pixel_to_world_values(*np.array(places, float).T)
    Table({"RA": ra, "DEC": dec, **columns}).write(path)
    return path


def read(path):
    return Table.read(path, format="votable" if path.suffix in (".xml", ".vot") else None)


def test_the_catalogue_is_whole(catalogue):
    chances = np.array([catalogue[f"p_{name}"] for name in ("compact", "fri", "frii", "bent")])
    unresolved = catalogue["flags"] & Flag.UNRESOLVED > 0
    np.testing.assert_allclose(
        chances.sum(axis=0), np.where(catalogue["label"] == "", np.nan, 1), atol=1e-5
    )
    assert all(catalogue["p_compact"][unresolved] == 1)
    assert 0.7 < unresolved.mean() < 1
    assert np.isfinite(catalogue["fr_ratio"][~unresolved & (catalogue["label"] != "")]).all()
    assert len(set(catalogue["source_id"])) == len(set(catalogue["name"])) == len(catalogue)


def test_names_are_truncated():
    assert iau_name(187.70593, -0.39112) == "RGS J123049.4-002328"


@pytest.mark.parametrize("options", [{"tile": 100, "workers": 3}, {"tile": 777, "workers": 1}])
def test_tiles_and_workers_change_nothing(field, catalogue, options):
    assert_same(rgscale.classify(field[0], **options), catalogue)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_format_reads_back(suffix, field, catalogue, tmp_path):
    out = tmp_path / f"c{suffix}"
    rgscale.classify(field[0], out)
    table = read(out)
    assert table.colnames == catalogue.colnames
    assert [label or "" for label in table["label"].tolist()] == catalogue["label"].tolist()
    parts = read(tmp_path / f"c.components{suffix}")
    assert (
        parts["source_id"].tolist()
        == np.repeat(catalogue["source_id"], catalogue["n_components"]).tolist()
    )
    np.testing.assert_array_equal(table["ra"].value, catalogue["ra"].value)
    if suffix != ".csv":
        assert table["total_flux"].unit == "Jy"
        assert b"rgscale 0." in out.read_bytes()
        assert b"pos.eq.ra" in out.read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("pixels", [sky((60, 60)), np.full((60, 60), np.nan), np.zeros((3, 9))])
def test_an_empty_field_gives_all_the_columns(suffix, pixels, catalogue, tmp_path):
    rgscale.classify(write(tmp_path / "a.fits", pixels), tmp_path / f"c{suffix}")
    table = read(tmp_path / f"c{suffix}")
    assert (len(table), table.colnames) == (0, catalogue.colnames)


def test_catalogue_rows_get_the_source_that_holds_them(image, tmp_path):
    places = [(215, 200), (60, 60), (300, 80), (201, 200), (900, 9), (185, 200), (50, 380)]
    table = positions(tmp_path / "p.csv", places, note=list("abcdefg"), label=["x"] * 7)
    rows = rgscale.classify(image, catalogue=table)
    point, double = rgscale.classify(image)["source_id"]
    assert rows["source_id"].tolist() == [double, point, "", double, "", double, ""]
    assert rows["is_primary"].tolist() == [False, True, False, True, False, False, False]
    assert rows["flags"][[2, 4, 6]].tolist() == [Flag.NO_EMISSION, Flag.OUTSIDE, Flag.OUTSIDE]
    assert rows["label"][[1, 2, 4]].tolist() == ["Compact", "", ""]
    assert rows["rms"][2] == pytest.approx(RMS, rel=0.1)
    assert rows["separation"][0] == pytest.approx(1.8 * 16.4, abs=1)
    assert rows.colnames[-4:] == ["input_RA", "input_DEC", "note", "input_label"]


def test_as_given_cuts_out_every_row(image, tmp_path):
    table = positions(tmp_path / "p.csv", [(200, 200), (60, 60), (60, 60), (300, 80)])
    rows = rgscale.classify(image, catalogue=table, as_given=True)
    assert np.isfinite(rows["n_cores"][:3]).all()
    assert rows["n_components"].tolist() == [2, 1, 1, 0]
    assert rows["label"][1:].tolist() == ["Compact", "Compact", ""]
    assert len(set(rows["source_id"])) == 4


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_users_text_stays_text(suffix, image, tmp_path):
    notes = ["=cmd|'/c calc'!A0", "<b>é</b>", "-08:51:54"]
    table = positions(tmp_path / "p.ecsv", [(60, 60)] * 3, note=notes)
    rgscale.classify(image, tmp_path / f"o{suffix}", catalogue=table)
    expected = {".csv": ["'" + notes[0], *notes[1:]], ".fits": [notes[0], "<b>\\xe9</b>", notes[2]]}
    assert read(tmp_path / f"o{suffix}")["note"].tolist() == expected.get(suffix, notes)


def test_a_clipped_picture_is_classed_like_its_raw_cutout(tmp_path):
    raw = sky((300, 300), [(135, 150, 60, 2), (165, 150, 50, 2)])
    clipped = np.where(raw > 3 * RMS, raw, 0)
    PIL.Image.fromarray(np.uint8(255 * clipped / raw.max())).save(tmp_path / "a.png")
    files = [write(tmp_path / "raw.fits", raw), write(tmp_path / "clipped.fits", clipped)]
    rows = rgscale.classify([*files, tmp_path / "a.png"], cutouts=True)
    assert np.ptp(rows["p_frii"]) < 0.1
    assert np.ptp(rows["size"]) < 4
    assert np.isnan([rows[name][2] for name in ("ra", "total_flux", "rms")]).all()


def test_a_noise_map_replaces_the_estimate(image, tmp_path):
    noise = np.full(SHAPE, 2 * RMS, "f4")
    noise[:100] = 0
    rows = rgscale.classify(image, noise_map=write(tmp_path / "n.fits", noise))
    assert rows["rms"].tolist() == pytest.approx([2 * RMS])
    with pytest.raises(RgscaleError, match="not on the pixels"):
        rgscale.classify(image, noise_map=write(tmp_path / "n.fits", noise, CRVAL1=151.0))


def test_an_interrupted_run_continues(field, catalogue, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    out = tmp_path / "c.fits"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(units, "cut_out", interrupt)
        rgscale.classify(field[0], out, tile=500)
    assert not out.exists()
    monkeypatch.setattr(Finder, "fragments", interrupt)
    assert_same(rgscale.classify(field[0], out, tile=500), catalogue)


@pytest.mark.parametrize("cutouts", [False, True])
def test_more_inputs_extend_and_changed_ones_are_redone(cutouts, tmp_path):
    def run(*names):
        return rgscale.classify([tmp_path / n for n in names], tmp_path / "c.csv", cutouts=cutouts)

    for seed, name in enumerate("abc"):
        write(tmp_path / name, sky((99, 99), [(49, 49, 100)], seed), CRVAL1=10.0 * seed)
    assert [len(run(*names)) for names in ("ab", "c", "abc")] == [2, 3, 3]
    write(tmp_path / "a", sky((99, 99), [(49, 49, 300)]), CRVAL1=0.0)
    assert sorted(run("a")["total_flux"] / RMS) == pytest.approx([100, 100, 300], rel=0.05)


@pytest.mark.parametrize("cutouts", [False, True])
def test_one_bad_input_does_not_lose_the_rest(cutouts, tmp_path):
    good, bad = write(tmp_path / "a.fits", sky((99, 99), [(49, 49, 99)])), tmp_path / "b.fits"
    for _ in range(2):
        with pytest.raises(IncompleteError, match=r"1 of 2 inputs(.|\n)*b.fits"):
            rgscale.classify([good, bad], tmp_path / "c.fits", cutouts=cutouts)
        assert len(fits.getdata(tmp_path / "c.fits")) == 1
    write(bad, sky((99, 99), [(49, 49, 99)]), CRVAL1=9.0)
    assert len(rgscale.classify([good, bad], tmp_path / "c.fits", cutouts=cutouts)) == 2


def test_only_our_own_output_is_replaced_unasked(image, tmp_path):
    out = tmp_path / "c.csv"
    rgscale.classify(image, out)
    with pytest.raises(RgscaleError, match="other settings"):
        rgscale.classify(image, out, seed_sigma=45)
    out.write_text("my own notes")
    with pytest.raises(RgscaleError, match="--overwrite"):
        rgscale.classify(image, out)
    assert out.read_text() == "my own notes"
    assert len(rgscale.classify(image, out, seed_sigma=45, overwrite=True)) == 1
    with pytest.raises(RgscaleError, match="also an input"):
        rgscale.classify(image, image, overwrite=True)


def test_a_users_file_is_not_taken_for_a_side_table(image, tmp_path):
    (tmp_path / "c.fields.csv").write_text("mine")
    with pytest.raises(RgscaleError, match=r"c\.fields\.csv exists"):
        rgscale.classify(image, tmp_path / "c.csv")


def test_faint_or_small_sources_get_no_class_in_a_field(tmp_path):
    path = write(tmp_path / "a.fits", sky((301, 301), [(150, 150, 60, 1.4), (30, 30, 5, 3)]))
    rows = rgscale.classify(path)
    assert (rows["label"].tolist(), (rows["flags"] & Flag.UNCLASSIFIABLE).all()) == (["", ""], True)
    assert np.isnan(rows["p_fri"]).all()
    assert rgscale.classify(path, cutouts=True)["label"][0] != ""


@pytest.mark.parametrize(
    ("scale", "hertz", "outside"), [(1, 1.4e9, False), (8, 1.4e9, True), (1, 1.5e8, True)]
)
def test_other_beams_and_frequencies_are_out_of_domain(scale, hertz, outside, tmp_path):
    path = write(tmp_path / "a.fits", sky(SHAPE, BLOBS), RESTFRQ=hertz)
    rows = rgscale.classify(path, beam=5.4 * scale, pixel_scale=1.8 * scale)
    assert (rows["flags"] & Flag.OUT_OF_DOMAIN > 0).tolist() == [False, outside]


def test_a_ring_is_more_novel_than_a_double(tmp_path):
    ring = [
        (200 + 25 * np.cos(turn), 200 + 25 * np.sin(turn), 30) for turn in np.arange(0, 6.28, 0.1)
    ]
    files = [
        write(tmp_path / f"{n}.fits", sky(SHAPE, blobs)) for n, blobs in enumerate((BLOBS, ring))
    ]
    double, circle = rgscale.classify(files, cutouts=True)["novelty"]
    assert double < 0.9 < 0.98 < circle


def test_folders_and_lists(image, tmp_path):
    (tmp_path / "list.txt").write_text("# fields\r\n\r\na.fits\r\n")
    for _ in range(2):  # The second time, the folder holds the output too.
        assert len(rgscale.classify([tmp_path, f"@{tmp_path}/list.txt"], tmp_path / "c.fits")) == 2
    assert sorted(os.listdir(tmp_path)) == [
        "a.fits",
        "c.components.fits",
        "c.fields.fits",
        "c.fits",
        "c.fits.parts",
        "list.txt",
    ]
