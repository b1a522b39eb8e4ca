import gzip

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

import rgscale
from rgscale import RgscaleError
from rgscale.io import fits_image
from tests.sky import RMS, assert_same, header, sky, write

SHAPE = 120, 140
IMAGE = sky(SHAPE, [(90, 40, 200)])
POSITION = WCS(header(SHAPE)).pixel_to_world(90, 40)


def without(*keywords, **cards):
    kept = header(SHAPE, **cards)
    for keyword in keywords:
        del kept[keyword]
    return kept


def beamless(**cards):
    return without("BMAJ", "BMIN", "BPA", **cards)


def history():
    cards = beamless()
    cards.add_history("AIPS   CLEAN BMAJ=  9.0000E-03 BMIN=  9.0000E-03 BPA=   0.00")
    cards.add_history("AIPS   CLEAN BMAJ=  1.5000E-03 BMIN=  1.5000E-03 BPA=   0.00")
    return [fits.PrimaryHDU(IMAGE, cards)]


def beams_table():
    values = {"BMAJ": 5.4, "BMIN": 5.4, "BPA": 0}
    columns = [fits.Column(name, "E", array=[value]) for name, value in values.items()]
    return [
        fits.PrimaryHDU(IMAGE, beamless()),
        fits.BinTableHDU.from_columns(columns, name="BEAMS"),
    ]


def scaled(kind):
    hdu = kind(IMAGE.copy(), header(SHAPE))
    hdu.scale("int16", bscale=1e-6, bzero=0.01)
    return [hdu] if kind is fits.PrimaryHDU else [fits.PrimaryHDU(), hdu]


def swapped():
    cards = without("CDELT1", "CDELT2", CTYPE1="DEC--SIN", CTYPE2="RA---SIN", CRVAL1=20, CRVAL2=150)
    cards.update(CD1_2=0.0005, CD2_1=-0.0005)
    return [fits.PrimaryHDU(IMAGE, cards)]


def padded(value):
    cards = header(SHAPE, CRPIX1=SHAPE[1] / 2 + 20, CRPIX2=SHAPE[0] / 2 + 20)
    return [fits.PrimaryHDU(np.pad(IMAGE, 20, constant_values=value), cards)]


VARIANTS = {
    "four axes": lambda: [fits.PrimaryHDU(IMAGE[None, None], header(SHAPE, CTYPE3="STOKES"))],
    "extension": lambda: [fits.PrimaryHDU(), fits.ImageHDU(IMAGE, header(SHAPE))],
    "tiles": lambda: [fits.PrimaryHDU(), fits.CompImageHDU(IMAGE[None], header(SHAPE))],
    "mJy": lambda: [fits.PrimaryHDU(IMAGE * 1e3, header(SHAPE, BUNIT="mJy beam-1"))],
    "doubles": lambda: [fits.PrimaryHDU(IMAGE.astype("f8"), without("BUNIT"))],
    "survey": lambda: [fits.PrimaryHDU(IMAGE, beamless(SURVEY="VLA FIRST (1.4 GHz)"))],
    "history": history,
    "beams table": beams_table,
    "integers": lambda: scaled(fits.PrimaryHDU),
    "compressed integers": lambda: scaled(fits.CompImageHDU),
    "swapped axes": swapped,
    "stokes last": lambda: [
        fits.PrimaryHDU(IMAGE[None, None], header(SHAPE, CTYPE3="FREQ", CTYPE4="STOKES"))
    ],
    "four-axis wcs": lambda: [fits.PrimaryHDU(IMAGE, header(SHAPE, WCSAXES=4, CTYPE3="FREQ"))],
    "pc": lambda: [fits.PrimaryHDU(IMAGE, header(SHAPE, CDELT1=0.0005, PC1_1=-1.0, PC2_2=1.0))],
    "tan": lambda: [fits.PrimaryHDU(IMAGE, header(SHAPE, CTYPE1="RA---TAN", CTYPE2="DEC--TAN"))],
    "ncp": lambda: [fits.PrimaryHDU(IMAGE, header(SHAPE, CTYPE1="RA---NCP", CTYPE2="DEC--NCP"))],
    "fk5": lambda: [fits.PrimaryHDU(IMAGE, without("RADESYS", EPOCH=2000.0))],
    "nan padding": lambda: padded(np.nan),
    "zero padding": lambda: padded(0),
}


@pytest.mark.parametrize(("suffix", "cutouts"), [(".fits", False), (".fits.gz", True)])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_way_of_saving_gives_the_same_source(variant, suffix, cutouts, tmp_path):
    path = tmp_path / f"image{suffix}"
    fits.HDUList(VARIANTS[variant]()).writeto(path)
    (row,) = rgscale.classify(path, cutouts=cutouts)
    assert SkyCoord(row["ra"], row["dec"], unit="deg").separation(POSITION).arcsec < 0.1
    assert row["total_flux"] == pytest.approx(200 * RMS, rel=0.02)
    assert row["beam_major"] == pytest.approx(5.4)


@pytest.mark.parametrize(
    "frame", [{"CTYPE1": "GLON-SIN", "CTYPE2": "GLAT-SIN"}, {"EQUINOX": 1950.0}, {"CRVAL2": 89.9}]
)
def test_other_frames_give_icrs_positions_and_angles(frame, tmp_path):
    cards = without("RADESYS", **frame)
    fits.writeto(tmp_path / "g.fits", sky(SHAPE, [(70, 50, 99, 2), (70, 80, 99, 2)]), cards)
    (row,) = rgscale.classify(tmp_path / "g.fits")
    south, middle, north = WCS(cards).pixel_to_world([70] * 3, [50, 65, 80]).icrs
    assert SkyCoord(row["ra"], row["dec"], unit="deg").separation(middle).arcsec < 1
    assert row["angle"] == pytest.approx(south.position_angle(north).deg % 180, abs=1)


def test_the_frequency_axis_beats_the_rest_frequency(tmp_path):
    cards = {"CTYPE3": "FREQ", "CRVAL3": 888.0, "CUNIT3": "MHz", "RESTFRQ": 1.42e9}
    assert rgscale.classify(write(tmp_path / "a.fits", IMAGE, **cards))["frequency"][0] == 8.88e8


def test_a_pixel_scale_stands_in_for_coordinates(tmp_path):
    fits.writeto(tmp_path / "a.fits", IMAGE)
    (row,) = rgscale.classify(tmp_path / "a.fits", pixel_scale=1.8, beam=5.4)
    assert np.isnan(row["ra"])
    assert (row["x"], row["y"]) == pytest.approx((90, 40), abs=0.1)


def cut_short(path, hdus, pack=bytes):
    fits.HDUList(hdus).writeto(path.with_name("whole"))
    content = pack(path.with_name("whole").read_bytes())
    path.with_name("whole").unlink()
    path.write_bytes(content[: len(content) * 2 // 3])


def promising(path, side, pack=bytes, more=b"", **cards):
    start = {"SIMPLE": True, "BITPIX": -32, "NAXIS": 2, "NAXIS1": side, "NAXIS2": side}
    path.write_bytes(pack(fits.Header(start | cards).tostring().encode() + more))


def too_many_tiles(path):
    fits.HDUList(VARIANTS["tiles"]()).writeto(path)
    rows = f"ZNAXIS2 = {SHAPE[0]:20}".encode()
    path.write_bytes(path.read_bytes().replace(rows, f"ZNAXIS2 = {150_000:20}".encode()))


BAD = {
    "promise.fits": (lambda path: promising(path, 60_000), "promises more pixels"),
    "promise.fits.gz": (lambda path: promising(path, 60_000, gzip.compress), "promises more"),
    "promise.fits.fz": (too_many_tiles, "promises more pixels"),
    "huge.fits.gz": (lambda path: promising(path, 10**5, gzip.compress), "at most 200,000"),
    "header.fits.gz": (
        lambda path: path.write_bytes(gzip.compress(b"SIMPLE  = T" + b" " * 2**25)),
        "headers are over 16 MiB",
    ),
    "missing.fits": (lambda path: None, "No such file"),
    "empty.fits": (lambda path: path.touch(), "not a FITS image"),
    "text.fits": (lambda path: path.write_text("hello" * 999), "not a FITS image"),
    "text.png": (lambda path: path.write_text("hello"), "not a readable PNG"),
    "short.fits": (lambda path: cut_short(path, history()), "truncated"),
    "short.fits.fz": (lambda path: cut_short(path, VARIANTS["tiles"]()), "truncated"),
    "short.fits.gz": (lambda path: cut_short(path, history(), gzip.compress), "truncated"),
    "table.fits": (lambda path: beams_table()[1].writeto(path), "no image"),
    "cube.fits": (lambda path: write(path, np.stack([IMAGE] * 2)), "2 planes.*--plane"),
    "beamless.fits": (lambda path: fits.writeto(path, IMAGE, beamless()), "--beam"),
    "arcsec.fits": (lambda path: write(path, IMAGE, BMAJ=5.4, BMIN=5.4), "--beam"),
    "nowhere.fits": (lambda path: fits.writeto(path, IMAGE), "--pixel-scale"),
    "kelvin.fits": (lambda path: write(path, IMAGE, BUNIT="K"), "Jy/beam"),
}


@pytest.mark.parametrize("cutouts", [False, True])
@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_a_message_and_leaves_nothing(name, cutouts, tmp_path):
    make, message = BAD[name]
    make(tmp_path / name)
    with pytest.raises(RgscaleError, match=f"{name}: .*{message}"):
        rgscale.classify(tmp_path / name, tmp_path / "out.fits", cutouts=cutouts)
    assert {path.name for path in tmp_path.iterdir()} <= {name}


@pytest.mark.parametrize(
    ("name", "beam"),
    [
        ("askap-racs-low", 25),
        ("askap-4-axes", 12.35),
        ("atca-ncp-extended", 6.5),
        ("first-beam-in-history", 5.4),
        ("first-skyview-no-beam", 5.4),
        ("first-skyview-tabs-in-header", 5.4),
        ("first-rgz-nan-edge", 5.4),
        ("nvss-skyview", 45),
        ("parkes-nan-border", 864),
        ("vlass-4-axes", 3),
    ],
)
def test_real_files(data, name, beam):
    table = rgscale.classify(data / "real-files" / f"{name}.fits")
    assert table["beam_major"][0] == pytest.approx(beam, rel=0.01)
    unclassed = table["flags"] & (rgscale.Flag.UNCLASSIFIABLE | rgscale.Flag.SIDELOBE) > 0
    assert (
        (table["label"] == "").tolist() == np.isnan(table["p_frii"]).tolist() == unclassed.tolist()
    )
    assert np.isfinite(table["ra"] + table["total_flux"]).all()


def test_real_fluxes_agree_with_selavy(data):
    stem = data / "real-files/askap-simulated"
    options = {"catalogue": f"{stem}.selavy.xml", "noise_map": f"{stem}.noise.fits"}
    table = rgscale.classify(f"{stem}.fits", **options)
    np.testing.assert_allclose(1e3 * table["total_flux"].value, table["flux_int"].value, rtol=0.02)
    assert table["separation"].max() < 0.3


@pytest.mark.parametrize("name", ["c.fits", "c.fits.gz", "c.fits.fz"])
def test_a_plane_of_a_cube_is_chosen(name, tmp_path):
    cube = np.stack([IMAGE * n for n in (1, 2, 3, 4)]).reshape(2, 2, *SHAPE)
    cards = header(SHAPE, CTYPE3="FREQ", CRVAL3=1e9, CRPIX3=1, CDELT3=1e8, CTYPE4="STOKES")
    kind = fits.CompImageHDU if name.endswith("fz") else fits.ImageHDU
    fits.HDUList([fits.PrimaryHDU(), kind(cube, cards)]).writeto(tmp_path / name)
    (row,) = rgscale.classify(tmp_path / name, plane=1)
    assert (row["total_flux"], row["frequency"]) == (pytest.approx(400 * RMS, rel=0.02), 1.1e9)
    with pytest.raises(RgscaleError, match="from 0 to 3"):
        rgscale.classify(tmp_path / name, plane=4)


@pytest.mark.parametrize("suffix", [".gz", ".fz"])
def test_a_large_packed_field_is_unpacked_to_scratch(
    suffix, field, catalogue, tmp_path, monkeypatch
):
    monkeypatch.setattr(fits_image, "SMALL_PIXELS", 0)
    monkeypatch.setattr(fits_image, "STRIP_PIXELS", 10**6)
    path = tmp_path / f"f.fits{suffix}"
    if suffix == ".gz":
        path.write_bytes(gzip.compress(field[0].read_bytes(), 1))
    else:
        lossless = {"compression_type": "GZIP_1", "quantize_level": 0}
        fits.CompImageHDU(*fits.getdata(field[0], header=True), **lossless).writeto(path)
    table = rgscale.classify(path, tmp_path / "c.fits", tile=600)
    assert_same(table, catalogue, ignoring=["file", "source_id"])
    assert not list(tmp_path.rglob("unpacked"))


IN_MEMORY = {
    "hdu": lambda: (fits.PrimaryHDU(IMAGE, header(SHAPE)), {}),
    "list of hdus": lambda: (fits.HDUList(beams_table()), {}),
    "tiled hdu": lambda: (fits.CompImageHDU(IMAGE, header(SHAPE)), {}),
    "array": lambda: ((IMAGE, WCS(header(SHAPE))), {"beam": 5.4}),
    "quantity": lambda: ((1e3 * IMAGE * units.mJy / units.beam, WCS(header(SHAPE))), {"beam": 5.4}),
}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_images_in_memory(name, tmp_path):
    for _ in range(2):  # The same image does not extend the output.
        image, options = IN_MEMORY[name]()
        (row,) = rgscale.classify(image, tmp_path / "c.fits", **options)
    assert SkyCoord(row["ra"], row["dec"], unit="deg").separation(POSITION).arcsec < 0.1
    assert row["total_flux"] == pytest.approx(200 * RMS, rel=0.02)


def test_real_files_that_need_care(data, caplog):
    folder = data / "real-files"
    assert len(rgscale.classify(folder / "askap-45-pixels.fits")) == 0
    with caplog.at_level("INFO"):
        rgscale.classify(folder / "first-skyview-no-beam.fits")
    assert "5.4 x 5.4 arcsec is assumed" in caplog.text
    for name in ("no-wcs-galaxy", "no-wcs-sidelobes"):
        with pytest.raises(RgscaleError, match=r"no usable sky coordinates.*--pixel-scale"):
            rgscale.classify(folder / f"{name}.fits")
