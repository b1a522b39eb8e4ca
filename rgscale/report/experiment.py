"""A run's figures."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rgscale.core.rows import Rows
from rgscale.metrics.uncertainty import mean_interval
from rgscale.report.saving import plain_text, save_figure

VIOLINS = (
    *("macro_f1_paper", "accuracy", "loss", "overfitting", "epochs"),
    *("map50", "pixel_f1", "object_f1", "seconds"),
)
MOST_PANELS = 36
Arrays = Mapping[str, Sequence[Rows]]


@plain_text
def draw_run(
    results: Table, arrays: Arrays, classes: Sequence[str], stop_loss: float | None, folder: Path
) -> None:
    """Each figure that the trials have the arrays for. Only XOR has a `stop_loss`."""

    def having(name: str) -> Arrays:
        return {network: runs for network, runs in arrays.items() if name in runs[0]}

    _draw_violins(results, VIOLINS, folder)
    if stop_loss is not None:
        _draw_bands(arrays, stop_loss, folder)
    if trained := having("validation_loss"):
        save_figure(_panels(trained, _draw_curves), folder / "loss_curves.png")
    if scored := having("confusion"):
        figure = _panels(scored, lambda axes, runs: _draw_confusion(axes, runs, classes))
        save_figure(figure, folder / "confusion.png")
    if shown := having("example/image"):
        save_figure(_examples(shown, classes), folder / "examples.png")


def _examples(arrays: Arrays, classes: Sequence[str]) -> Figure:
    """A column for the truth and one for each network, on the same test images."""
    first = next(iter(arrays.values()))[0]
    columns = {"truth": first["example/true"]}
    columns |= {name: runs[0]["example/found"] for name, runs in list(arrays.items())[:12]}
    images, colours = first["example/image"], ListedColormap([f"C{n}" for n in range(len(classes))])
    width = max(1.6 * len(columns), 1.2 * len(classes))  # The legend must fit too.
    figure = Figure((width, 1.6 * len(images) + 0.7), layout="constrained")
    panels = figure.subplots(len(images), len(columns), subplot_kw={"xticks": [], "yticks": []})
    for column, (name, maps) in zip(panels.T, columns.items(), strict=True):
        column[0].set_title(name, fontsize=10)
        for axes, image, marked in zip(column, images.astype(float), maps.astype(int), strict=True):
            axes.imshow(image, "gray", vmin=0, vmax=1, origin="lower")
            limits = {"vmin": 0.5, "vmax": len(classes) + 0.5, "interpolation": "nearest"}
            axes.imshow(
                np.ma.masked_equal(marked, 0), colours, alpha=0.85, origin="lower", **limits
            )
    keys = [Patch(color=f"C{n}", label=name) for n, name in enumerate(classes)]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _draw_bands(arrays: Arrays, stop_loss: float, folder: Path) -> None:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    for name, (run, *_) in arrays.items():
        mean, half = mean_interval(run["train_loss"])
        epochs = np.arange(1, len(mean) + 1)
        axes.plot(epochs, mean, label=name)
        axes.fill_between(epochs, mean - half, mean + half, alpha=0.25)
    axes.axhline(stop_loss, color="grey", linestyle=":", label="stopping loss")
    axes.set(xlabel="epoch", ylabel="mean loss, with its 95% interval", ylim=(0, 0.2))
    axes.legend()
    save_figure(figure, folder / "loss_bands.png")


def _draw_violins(results: Table, measures: Sequence[str], folder: Path) -> None:
    for measure in (name for name in measures if name in results.colnames):
        groups = dict(_values(results, measure))
        figure = Figure((min(3 + 0.8 * len(groups), 40), 4.5), layout="constrained")
        axes = figure.subplots()
        for place, values in enumerate(groups.values()):
            if np.ptp(values) > 0:
                axes.violinplot(values, [place], widths=0.8, showextrema=False)
            low, median, high = np.percentile(values, [25, 50, 75])
            axes.vlines(
                [place] * 2, [values.min(), low], [values.max(), high], "k", linewidth=[1, 5]
            )
            axes.plot(place, median, "o", color="white", markeredgecolor="black")
        axes.set_xticks(range(len(groups)), list(groups), rotation=30, ha="right")
        axes.set_ylabel(measure)
        save_figure(figure, folder / f"violin_{measure}.png")


def _values(results: Table, measure: str) -> Iterator[tuple[str, np.ndarray]]:
    known = results[np.isfinite(results[measure])]
    for network in dict.fromkeys(known["network"].tolist()):
        yield network, np.array(known[measure][known["network"] == network], float)


def _panels(arrays: Arrays, draw: Callable[[Axes, Sequence[Rows]], None]) -> Figure:
    names = list(arrays)[:MOST_PANELS]
    columns = min(len(names), 4)
    rows = math.ceil(len(names) / columns)
    figure = Figure((4 * columns, 3.5 * rows), layout="constrained")
    for index, name in enumerate(names, 1):
        draw(figure.add_subplot(rows, columns, index, title=name), arrays[name])
    return figure


def _draw_curves(axes: Axes, runs: Sequence[Rows]) -> None:
    for split, colour in (("train", "C0"), ("validation", "C1")):
        for index, losses in enumerate(run[f"{split}_loss"] for run in runs):
            label = None if index else split
            axes.plot(np.arange(1, len(losses) + 1), losses, colour, alpha=0.5, lw=1, label=label)
    axes.set(xlabel="epoch", ylabel="loss")
    axes.legend()


def _draw_confusion(axes: Axes, runs: Sequence[Rows], classes: Sequence[str]) -> None:
    counts = np.mean([run["confusion"] for run in runs], axis=0)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.5 else "black"
        axes.text(column, row, f"{counts[row, column]:.1f}", ha="center", va="center", color=colour)
    axes.set_xticks(range(len(classes)), classes)
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="predicted (mean count over seeds)", ylabel="true")
