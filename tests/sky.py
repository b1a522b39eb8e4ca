"""Small images with known contents, made without the product's own simulator."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
from astropy.io import fits
from scipy.ndimage import gaussian_filter

RMS = 1e-4
SIGMA = 3 / np.sqrt(8 * np.log(2))  # FIRST's beam, in pixels.


def header(shape, **cards):
    return fits.Header(
        {
            "CTYPE1": "RA---SIN", "CRVAL1": 150.0, "CRPIX1": shape[1] / 2, "CDELT1": -0.0005,
            "CTYPE2": "DEC--SIN", "CRVAL2": 20.0, "CRPIX2": shape[0] / 2, "CDELT2": 0.0005,
            "RADESYS": "ICRS", "BUNIT": "Jy/beam", "BMAJ": 0.0015, "BMIN": 0.0015, "BPA": 0.0,
        }
        | cards
    )  # fmt: skip


def sky(shape, blobs=(), seed=0):
    """Correlated noise, with blobs of (x, y, peak in sigmas[, width in beams])."""
    image = gaussian_filter(np.random.default_rng(seed).normal(size=shape), SIGMA / 2**0.5)
    image /= image.std()
    y, x = np.indices(shape)
    for x0, y0, peak, *width in blobs:
        sigma = SIGMA * (width[0] if width else 1)
        image += peak * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * sigma**2))
    return (RMS * image).astype("f4")


def write(path, image, **cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.writeto(path, image, header(image.shape[-2:], **cards), overwrite=True)
    return path


def write_class_folders(folder, each):
    """Blobs and doubles, each at its own place on the sky."""
    rng = np.random.default_rng(0)
    for n in range(each):
        turn = rng.uniform(0, np.pi)
        dx, dy = 12 * np.cos(turn), 12 * np.sin(turn)
        double = [(50 + dx, 50 + dy, 60, 1.5), (50 - dx, 50 - dy, 50, 1.5)]
        for dec, (label, blobs) in enumerate({"Blob": [(50, 50, 80, 2)], "Double": double}.items()):
            image = sky((101, 101), blobs, seed=2 * n + dec)
            write(folder / label / f"{n}.fits", image, CRVAL1=float(n), CRVAL2=float(dec))
    return folder


def cut_up(path, folder, side, step):
    pixels, cards = fits.getdata(path, header=True)
    for top in range(0, len(pixels) - side + 1, step):
        for left in range(0, len(pixels) - side + 1, step):
            own = cards.copy()
            own.update(CRPIX1=cards["CRPIX1"] - left, CRPIX2=cards["CRPIX2"] - top)
            part = pixels[top : top + side, left : left + side]
            fits.writeto(folder / f"{top}-{left}.fits", part, own)
    return folder


def assert_same(first, second, ignoring=()):
    assert first.colnames == second.colnames
    for name in set(first.colnames) - set(ignoring):
        np.testing.assert_array_equal(first[name].value, second[name].value, err_msg=name)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def command(*arguments, **options):
    line = [sys.executable, "-m", "rgscale", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)
