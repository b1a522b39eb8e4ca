"""The finder beside sep, and the paper's preprocessing, on pixels that are already in memory."""

import csv
from pathlib import Path

import numpy as np
from astropy.io import fits

from benchmarks.timing import median_seconds
from rgscale.core.region import Region, crop, tiles
from rgscale.core.settings import Resources, Settings
from rgscale.core.stamps import CUTOUT
from rgscale.finding.fragments import Finder
from rgscale.finding.islands import merge_fragments
from rgscale.io.images import open_image
from rgscale.io.pixels import Pixels
from rgscale.morphology.describe import describe

AUTHORS_MS = 136  # Stated, not measured here: their code on a 2.6 GHz Xeon.


def islands_beside_sep(path: str) -> dict[str, float]:
    import sep

    pixels = np.ascontiguousarray(fits.getdata(path), np.float32)
    beam, settings = open_image(Path(path), Settings()).pixel_beam, Settings()
    finder = Finder(Pixels(pixels, pixels.shape), beam, settings)

    def ours() -> None:
        fragments = [finder.fragments(at) for at in tiles(pixels.shape, Resources().tile)]
        merge_fragments(finder, fragments)

    def theirs() -> None:
        rms = sep.Background(pixels, bw=96, bh=96).rms()
        sep.extract(pixels, 3, err=rms, filter_kernel=None, minarea=3)

    rgscale, peer = (pixels.size / 1e6 / median_seconds(work) for work in (ours, theirs))
    return {"rgscale Mpixel/s": rgscale, "sep Mpixel/s": peer, "times faster": rgscale / peer}


def paper_preprocessing(data: str) -> dict[str, float]:
    with open(Path(data) / "reference/features.csv") as table:
        files = [Path(data) / "first-cutouts" / row["file"] for row in csv.DictReader(table)]
    boxes = []
    for pixels in map(fits.getdata, files):
        start = (len(pixels) - CUTOUT) // 2
        boxes.append(crop(pixels, Region(start, start + CUTOUT, start, start + CUTOUT)))
    batches = [boxes[start : start + 32] for start in range(0, len(boxes), 32)]

    def work() -> None:
        for batch in batches:
            describe(batch)

    each = 1e3 * median_seconds(work) / len(boxes)
    return {"ms a cutout": each, "times faster than the stated 136 ms": AUTHORS_MS / each}
