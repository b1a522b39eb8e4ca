"""A FITS or PNG image, with all that is needed to measure it."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rgscale.core.beam import FIRST_BEAM, FIRST_PIXEL, Beam, PixelBeam, north_up
from rgscale.core.errors import RgscaleError, naming
from rgscale.core.region import Region
from rgscale.core.settings import Settings
from rgscale.io.fits_image import open_fits
from rgscale.io.header import read_frequency, read_sky, read_survey, survey_beam
from rgscale.io.pixels import Pixels
from rgscale.io.sky import Sky

BEAM_PIXELS = 1, 100
MAX_PNG_SIDE = 4096


@dataclass(frozen=True)
class Image:
    path: Path
    pixels: Pixels
    sky: Sky
    beam: Beam
    frequency: float
    noise_map: Pixels | None = None
    notes: tuple[str, ...] = ()  # What had to be assumed, for the log.

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape

    @cached_property
    def pixel_beam(self) -> PixelBeam:
        return self.beam.in_pixels(self.sky.scale)

    @cached_property
    def identity(self) -> str:
        """The same wherever the file is moved, and different for another image of its name."""
        y, x = (side // 2 for side in self.shape)
        centre = self.pixels.read(Region(y - 32, y + 32, x - 32, x + 32))
        text = f"{self.path.name} {self.shape} {self.sky.header}"
        return hashlib.sha256(text.encode(errors="replace") + centre.tobytes()).hexdigest()


def is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def open_image(path: Path, settings: Settings, scratch: Path | None = None) -> Image:
    with naming(path):
        image = _open_png(path, settings) if is_png(path) else _open_fits(path, settings, scratch)
        width = image.pixel_beam.width if image.beam.minor > 0 else 0
        if not BEAM_PIXELS[0] <= width <= BEAM_PIXELS[1]:
            raise RgscaleError(
                f"its beam of {image.beam.major:.4g} arcsec is {width:.3g} pixels wide, outside "
                f"{BEAM_PIXELS[0]} to {BEAM_PIXELS[1]}. Correct it with --beam or --pixel-scale."
            )
        if settings.catalogue and not image.sky.header:
            raise RgscaleError("it has no sky coordinates. Leave it out, or drop --catalogue.")
    if settings.noise_map:
        return replace(image, noise_map=_open_noise(settings.noise_map, image, scratch))
    return image


def _open_fits(path: Path, settings: Settings, scratch: Path | None) -> Image:
    pixels, cards, axes, place, beam = open_fits(path, scratch, settings.plane)
    sky, frequency = read_sky(cards, axes, settings.pixel_scale), read_frequency(cards, place)
    beam = Beam(settings.beam, settings.beam) if settings.beam else beam
    notes = () if "BUNIT" in cards else ("no BUNIT, so the pixels are taken as Jy/beam",)
    if beam is None:
        survey = read_survey(cards)
        if not survey:
            raise RgscaleError("its header gives no beam. Give --beam ARCSEC.")
        ra, dec, _ = sky.positions(np.array([pixels.shape[1] / 2]), np.array([pixels.shape[0] / 2]))
        beam = survey_beam(survey, ra[0], dec[0])
        assumed = f"no beam, so {survey}'s {beam.major:g} x {beam.minor:g} arcsec is assumed"
        return Image(path, pixels, sky, beam, frequency, notes=(*notes, assumed))
    return Image(path, pixels, sky, beam, frequency, notes=notes)


def read_png(path: Path) -> np.ndarray:
    import PIL.Image

    try:
        with path.open("rb") as file, PIL.Image.open(file, formats=["PNG"]) as picture:
            if max(picture.size) > MAX_PNG_SIDE:
                raise PIL.Image.DecompressionBombError
            return np.asarray(picture.convert("F"))
    except PIL.Image.DecompressionBombError:
        raise RgscaleError(f"it is over {MAX_PNG_SIDE} pixels a side. Give FITS.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise RgscaleError("it is not a readable PNG. Fetch or save it again.") from error


def _open_png(path: Path, settings: Settings) -> Image:
    values = read_png(path)
    beam = Beam(settings.beam, settings.beam) if settings.beam else FIRST_BEAM
    sky = Sky("", north_up(settings.pixel_scale or FIRST_PIXEL))
    as_first = not (settings.beam or settings.pixel_scale)
    note = f"a PNG is taken as a {'FIRST ' * as_first}cutout, already clipped at 3 sigma"
    pixels = Pixels(values, (values.shape[0], values.shape[1]))
    return Image(path, pixels, sky, beam, 1.4e9 if as_first else np.nan, notes=(note,))


def _open_noise(path: Path, image: Image, scratch: Path | None) -> Pixels:
    with naming(path):
        pixels, cards, axes, *_ = open_fits(path, scratch and scratch / "noise")
        same = pixels.shape == image.shape
        sky = read_sky(cards, axes, 1.0)
        if same and sky.header and image.sky.header:
            corners = np.array([[0.0, 0.0], image.shape[::-1]])
            ra, dec, _ = sky.positions(*corners.T)
            same = not (abs(image.sky.pixels(ra, dec) - corners) > 1).any()
        if not same:
            raise RgscaleError(
                f"this noise map is not on the pixels of {image.path}. Give that image's own map, "
                "or drop --noise-map."
            )
        return pixels
