"""Joining, sidelobes, errors and derotation, against known truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray
from astropy.io import fits
from astropy.table import Table
from scipy.spatial import KDTree

import rgscale
from benchmarks.fields import owners, places, stitch
from benchmarks.fit_pairs import FOLDS
from rgscale import Flag
from rgscale.core.region import tiles
from rgscale.core.settings import Settings
from rgscale.finding.sources import find_sources
from rgscale.io.images import open_image
from rgscale.pipelines.selection import finder_of
from rgscale.pipelines.simulate import draw_field, write_field
from rgscale.simulate.field import Field, add_blobs
from rgscale.simulate.population import point_blobs
from rgscale.simulate.surveys import SURVEYS

SEED = 41
SIDES = {"first": 12_000, "askap": 10_000}


def one_row_a_galaxy(shared: Path, folder: Path) -> dict[str, float]:
    truth, path = stitch(shared, folder / "real.fits", 24), folder / "real.fits"
    found = rgscale.classify(path)
    Table(found.components["ra", "dec"], meta={}).write(folder / "islands.fits", overwrite=True)
    listed = rgscale.classify(path, catalogue=folder / "islands.fits")

    def alone(rows: Table) -> np.ndarray:
        tree = KDTree(places(rows))
        return tree.query_ball_point(places(truth), truth["radius"], return_length=True) == 1

    single = alone(found)
    result = {
        "all folds": single.mean(),
        "folds not fitted on": single[~np.isin(truth["fold"].astype(str), list(FOLDS))].mean(),
        "primary rows of its islands": alone(listed[listed["is_primary"]]).mean(),
    }
    return result | {
        label: single[truth["label"] == label].mean() for label in sorted(set(truth["label"]))
    }


def simulated_field(survey: str, folder: Path) -> dict[str, float]:
    path = folder / "simulated.fits"
    truth, blobs, _ = draw_field(path, Field(SURVEYS[survey], SIDES[survey], SEED))
    found, image = rgscale.classify(path), open_image(path, Settings())
    finder = finder_of(image, Settings())
    parts = find_sources(
        finder, [finder.fragments(at) for at in tiles(image.shape, 2048)]
    ).islands.table
    y, x = np.divmod(parts["peak_index"], image.shape[1])
    row, owner = parts["source"], owners(image, x, y, parts["peak_flux"], blobs)
    flagged = (found["flags"] & Flag.SIDELOBE > 0)[row]
    dazzling = places(truth)[truth["total_flux"] * SURVEYS[survey].sidelobe > truth["rms"]]
    near = KDTree(dazzling).query(np.column_stack([x, y]))[0] < 30 * image.pixel_beam.width
    true = owner >= 0
    galaxies = np.array([len(set(owner[true & (row == n)])) for n in range(len(found))])
    points = true & (truth["label"][owner] == "Compact")
    sure = (found["label"] == "FRII") & (found["flags"] & Flag.DOUBTFUL_JOIN == 0)
    lobed = np.bincount(row, true & (truth["label"][owner] != "Compact")) > 0
    return {
        "points joined by chance": np.mean(galaxies[row[points]] > 1),
        "FRII rows, not doubtful": sure.sum(),
        "of those, one true extended galaxy": np.mean(((galaxies == 1) & lobed)[sure]),
        "sidelobe islands": np.sum(near & ~true),
        "of those, flagged": flagged[near & ~true].mean(),
        "islands of true sources above 5 sigma, flagged": flagged[
            true & (truth["total_flux"] > 5 * truth["rms"])[owner]
        ].mean(),
    } | _within_errors(found, truth, image.sky.scale[1, 1])


def _within_errors(found: Table, truth: dict, pixel: float) -> dict[str, float]:
    """For points above 7 sigma, where the threshold no longer selects the noise."""
    wanted = (truth["length"] == 0) & (truth["total_flux"] > 7 * truth["rms"])
    distance, row = KDTree(places(found)).query(places(truth)[wanted])
    rows, true = found[row[distance < 3]], np.flatnonzero(wanted)[distance < 3]
    errors = {"x": rows["ra_err"] * 3600 / pixel, "y": rows["dec_err"] * 3600 / pixel}
    errors["total_flux"] = rows["total_flux_err"]
    return {
        f"{name} within one sigma": np.mean(abs(rows[name].value - truth[name][true]) < error.value)
        for name, error in errors.items()
    }


def wide_sources(folder: Path) -> dict[str, float]:
    """Gaussians whose full width at half maximum is 20 beams."""
    field = Field(replace(SURVEYS["first"], sidelobe=0), 2400, 22)
    y, x = (np.indices((4, 4)).reshape(2, -1) + 0.5) * 600 + np.arange(16) * 6 - 48
    result = {}
    for sigmas in (5, 10, 50):
        flux = sigmas * field.rms(x, y) * (1 + 20**2)
        blobs = point_blobs(x, y, flux) | {"sigma": np.full(16, 20 * field.beam.xx**0.5)}
        write_field(folder / "wide.fits", field, blobs)
        found = rgscale.classify(folder / "wide.fits")
        near = KDTree(places(found)).query_ball_point(np.column_stack([x, y]), 30)
        kept = [found["total_flux"][rows].value.max(initial=0) for rows in near] / flux
        result[f"flux kept, peak of {sigmas} sigma"] = np.median(kept)
    return result


def derotation(shared: Path, folder: Path) -> dict[str, float]:
    """A point as bright as the galaxy goes in the paper's square, 5 or more beams beyond it."""
    truth, path = stitch(shared, folder / "real.fits", 20), folder / "real.fits"
    before = rgscale.classify(path, catalogue=path.with_suffix(".truth.csv"), as_given=True)
    rng, image = np.random.default_rng(23), open_image(path, Settings())
    least = np.maximum(truth["radius"], before["size"].value / 3.6) + 15
    usable = np.flatnonzero((least < 70) & (before["size_deconv"] > 4 * 5.4))
    offset = rng.uniform(least[usable], 72) * np.exp(2j * np.pi * rng.random(len(usable)))
    x, y = truth["x"][usable] + offset.real, truth["y"][usable] + offset.imag
    pixels, header = fits.getdata(path, header=True)
    pixels = pixels.astype("f4")
    add_blobs(pixels, 0, point_blobs(x, y, before["peak_flux"].value[usable]), image.pixel_beam)
    fits.writeto(folder / "crowded.fits", pixels, header, overwrite=True)
    truth[usable].write(folder / "centres.csv", overwrite=True)
    angles = {}
    for threshold in ("noise", "paper"):
        for name in ("real", "crowded"):
            options = {"catalogue": folder / "centres.csv", "as_given": True, "overwrite": True}
            rgscale.preprocess(
                folder / f"{name}.fits", folder / "s.zarr", threshold=threshold, **options
            )
            cutouts = xarray.open_zarr(folder / "s.zarr", group="cutouts", chunks=None)
            angles[threshold, name] = cutouts["mask_angle"].values
            if (threshold, name) == ("noise", "real"):
                spreads = [
                    np.linalg.eigvalsh(np.cov(np.nonzero(mask))) for mask in cutouts["mask"].values
                ]
                elongated = np.array([major > 4 * minor for minor, major in spreads])
    result = {"elongated galaxies": elongated.sum()}
    for threshold in ("noise", "paper"):
        change = angles[threshold, "real"] - angles[threshold, "crowded"]
        result[f"{threshold} mask, off by 10 degrees"] = np.mean(
            abs(np.sin(change[elongated])) > np.sin(np.radians(10))
        )
    return result
