"""A picture of a field's classified sources."""

from pathlib import Path

import numpy as np
from astropy.table import Row, Table
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.figure import Figure

from rgscale.core.columns import CLASSES, column_suffix
from rgscale.core.region import Reader, Region
from rgscale.report.saving import plain_text, save_figure

COLOURS = dict(zip(CLASSES, ("#56b4e9", "#2ecc71", "#f5a623", "#e573d0"), strict=True))
EXAMPLES = 4
OVERVIEW_PIXELS = 1000


@plain_text
def draw_field(
    read: Reader, shape: tuple[int, int], beam_width: float, sources: Table, path: Path
) -> None:
    """The field with its sources ringed, beside the brightest few of each class."""
    figure = Figure((17, 8.6), layout="constrained")
    overview, gallery = figure.subfigures(1, 2, squeeze=False)[0]
    field = overview.subplots()
    noise = float(np.nanmedian(sources["rms"])) if len(sources) else 1.0
    block = -(-max(shape) // OVERVIEW_PIXELS)
    pooled = _brightest_of_blocks(read, shape, block)
    extent = (-0.5, pooled.shape[1] * block - 0.5, -0.5, pooled.shape[0] * block - 0.5)
    norm = AsinhNorm(5 * noise, 0, 30 * noise)
    field.imshow(pooled, "gray", norm, origin="lower", extent=extent)
    field.set(xlabel="x (pixels)", ylabel="y (pixels)")
    panels = gallery.subplots(len(CLASSES), EXAMPLES, subplot_kw={"xticks": [], "yticks": []})
    for (label, colour), row in zip(COLOURS.items(), panels, strict=True):
        own = sources[sources["label"] == label]
        ring = 40 if label == CLASSES[0] else 160
        field.scatter(
            own["x"], own["y"], ring, "none", edgecolors=colour, label=f"{label}: {len(own)}"
        )
        brightest = own[np.argsort(-own["total_flux"])]
        for index, panel in enumerate(row):
            if index < len(own):
                _draw_source(panel, read, brightest[index], beam_width)
            else:
                panel.set_axis_off()
    field.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(CLASSES), frameon=False)
    save_figure(figure, path)


def _brightest_of_blocks(read: Reader, shape: tuple[int, int], block: int) -> np.ndarray:
    """Shrink the field without losing its points."""
    width = -(-shape[1] // block) * block
    strips = (read(Region(top, top + block, 0, width)) for top in range(0, shape[0], block))
    return np.array([np.fmax.reduce(s.reshape(block, -1, block), axis=(0, 2)) for s in strips])


def _draw_source(panel: Axes, read: Reader, source: Row, beam_width: float) -> None:
    half = round(max(8, 0.75 * source["size"] / source["beam_major"]) * beam_width)
    x, y, label = round(source["x"]), round(source["y"]), str(source["label"])
    norm = AsinhNorm(5 * source["rms"], -source["rms"], source["peak_flux"])
    panel.imshow(
        read(Region(y - half, y + half, x - half, x + half)), "magma", norm, origin="lower"
    )
    chance = source[f"p_{column_suffix(label)}"]
    panel.set_title(f"{label} {chance:.0%}, {1e3 * source['total_flux']:.0f} mJy", fontsize=10)
    panel.spines[:].set(color=COLOURS[label], linewidth=3)
