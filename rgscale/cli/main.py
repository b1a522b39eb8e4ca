"""The commands."""

import gc
import io
import logging
import math
import os
import signal
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import rgscale
from rgscale.cli.options import Inputs, Model, Overwrite, Workers, with_chain_options
from rgscale.core.columns import CLASSES

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
_DATA = "A labelled store or folder of cutouts; for a finder, a folder of annotated images."


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"rgscale {rgscale.__version__}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Radio survey images in, a catalogue of galaxies classed as Compact, FRI, FRII or Bent out."""


@app.command()
def demo(overwrite: Overwrite = False) -> None:
    """Simulate a field, classify it, and show it, in this folder."""
    table = rgscale.demo(overwrite=overwrite, progress=True)
    files = dict(table.meta["files"])
    print(_census(Counter(table["label"].tolist())))
    page = Path(files.pop("page"))
    for name, path in files.items():
        print(f"{name:>9}: {path}")
    print(f"Open this page in a browser: {page.absolute().as_uri()}")


@app.command()
@with_chain_options
def classify(
    inputs: Inputs,
    out: Annotated[
        str,
        Option(
            metavar="CATALOGUE", help="Ends in .fits, .xml, .vot, .csv, .ecsv, .parquet or .reg."
        ),
    ],
    model: Model = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Find and classify the sources of images, or classify a store's."""
    options |= {"model": model, "overwrite": overwrite, "load": False}
    counts = rgscale.classify(inputs, out, progress=True, **options)
    print(f"{out}: {_census(dict(counts.iterrows()))}")


@app.command()
def report(
    source: Annotated[str, Argument(metavar="CATALOGUE|STORE|RUN")],
    out: Annotated[Path, Option(metavar="PAGE.html", help="The page to write.")],
    sources: Annotated[int, Option(metavar="N", help="The most sources in the gallery.")] = 500,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page, which works offline, to judge results and correct labels by eye."""
    print(rgscale.report(**locals(), progress=True).absolute().as_uri())


@app.command()
@with_chain_options
def preprocess(
    inputs: Inputs,
    out: Annotated[str, Option(metavar="STORE.zarr", help="The store to write.")],
    labels: Annotated[str | None, Option(help="A table of labels, by file or position.")] = None,
    label_column: Annotated[
        str | None, Option(help="Its column of labels, if not `label`.")
    ] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Write images' sources, cutouts, masks and features to a Zarr store."""
    options |= {"labels": labels, "label_column": label_column, "overwrite": overwrite}
    sources = rgscale.preprocess(inputs, out, progress=True, **options)
    cut = sources["cutout_index"].values >= 0
    labelled = (sources["label"].values != "").sum() if "label" in sources else 0
    print(f"{out}: {len(cut)} sources, {cut.sum()} with cutouts, {labelled} labelled")


@app.command()
def tune(
    out: Annotated[Path, Option(metavar="RUN", help="The run's folder.")],
    grid: Annotated[
        str,
        Option(
            help="A built-in grid, such as rotation, segmentation or detection, or a TOML file."
        ),
    ],
    data: Annotated[str | None, Argument(help=_DATA)] = None,
    seeds: Annotated[int | None, Option(help="Seeds for each network: 20, or the grid's.")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs, in place of the grid's.")] = None,
    minutes: Annotated[float | None, Option(help="The most minutes that each trains for.")] = None,
    backbone: Annotated[str | None, Option(help="small, compact or paper.")] = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Fine-tune this model, or `shipped`.")
    ] = None,
    address: Annotated[str | None, Option(metavar="RAY", help="Join this Ray cluster.")] = None,
    workers: Workers = None,
    memory: Annotated[
        str | None, Option(metavar="SIZE", help="Stream cutouts that take more than this.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a grid of networks at many seeds on Ray Tune, and save the best."""
    rgscale.tune(**locals(), progress=True)
    print(
        (out / "summary.md")
        .read_text("utf-8")
        .split("\n## precision")[0]
        .split("\n## reliability")[0]
    )
    print(f"The whole run is in {out}.")


@app.command()
def evaluate(
    data: Annotated[str, Argument(help=_DATA)],
    model: Model = None,
    results: Annotated[
        Path | None, Option(help="A COCO results file, in place of a model.")
    ] = None,
    fold: Annotated[str | None, Option(help="A fold, or `all`. By default `test`, if any.")] = None,
    workers: Workers = None,
) -> None:
    """Score a classifier on labelled data, or a finder on annotated images."""
    table = rgscale.evaluate(**locals(), progress=True)
    if "accuracy" not in table.meta:
        print(*table.pformat(), "", sep="\n")
        print(
            *(
                f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}"
                for k, v in table.meta.items()
            ),
            sep="\n",
        )
        return
    scores, (low, high) = table.meta, table.meta["accuracy_interval"]
    print(f"fold {scores['fold']}: {scores['count']} galaxies")
    print(f"accuracy {scores['accuracy']:.2%} (95% interval {low:.1%} to {high:.1%})")
    for name in ("balanced_accuracy", "macro_f1", "macro_f1_paper", "calibration_error"):
        print(f"{name} {scores.get(name, math.nan):.4f}")
    print("", *table.pformat(), sep="\n")


@app.command()
def simulate(
    out: Annotated[Path, Option(metavar="FIELD.fits", help="The image. Its truth goes beside it.")],
    survey: Annotated[
        str, Option(metavar="first|atca|askap", help="The survey to resemble.")
    ] = "first",
    size: Annotated[int | None, Option(metavar="PIXELS", help="Its side; 2048 by default.")] = None,
    into: Annotated[Path | None, Option(metavar="FIELD", help="Add to a copy of this.")] = None,
    density: Annotated[float | None, Option(help="Sources a square degree, above 5 sigma.")] = None,
    masks: Annotated[bool, Option("--masks", help="Also write masks, to train a finder.")] = False,
    seed: Annotated[int, Option(help="The same seed gives the same field.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Make a synthetic field, with a table of the truth."""
    truth = rgscale.simulate(**locals())
    print(f"{out}: {_census(Counter(truth['label'].tolist()))}; listed in {truth.meta['file']}")


def _census(counts: Mapping[str, int]) -> str:
    labels = [name for name in dict.fromkeys([*CLASSES, *sorted(counts)[::-1]]) if counts.get(name)]
    detail = ", ".join(f"{counts[name]} {name or 'with no class'}" for name in labels)
    return f"{sum(counts.values())} sources" + f" ({detail})" * bool(detail)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream while it shows.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    # The workers are the parallelism; library thread pools would only cost start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collections during imports, and one at exit, took a fifth of a small run and freed nothing.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("rgscale")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    # A scheduler ends a job with this signal, and workers should be stopped as for Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (rgscale.RgscaleError, OSError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()
