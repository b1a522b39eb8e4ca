"""`rgscale report`."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.utils.exceptions import AstropyWarning

from rgscale.cluster.runner import start_runner
from rgscale.core.columns import COLUMNS
from rgscale.core.errors import RgscaleError, listed
from rgscale.core.files import atomically, refuse_existing
from rgscale.core.places import StrPath, locate
from rgscale.core.region import Reader, crop
from rgscale.core.rows import Rows, concatenate, count, take
from rgscale.core.settings import Resources, Settings, check_range
from rgscale.core.stamps import SCALARS
from rgscale.io.images import open_image
from rgscale.io.inputs import is_store
from rgscale.io.tables import UserTable, read_table
from rgscale.models.saved import CARD
from rgscale.pipelines import portraits
from rgscale.pipelines.gallery import Gallery, choose
from rgscale.report.pages import run_page, sources_page
from rgscale.report.pictures import drawing, overview
from rgscale.training.run_folder import FIGURES, MODEL, RECORD, SUMMARY

log = logging.getLogger(__name__)

MOST_SOURCES = 5000
_TEXT = ("source_id", "name", "file", "label")
_NEEDED = (*_TEXT, "x", "y", "size", "total_flux", "flags", "beam_major")


def report(
    source: StrPath,
    out: StrPath,
    *,
    sources: int = 500,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Write a page about a catalogue, a store or a run, and return its path."""
    check_range("--sources", sources, 1, MOST_SOURCES)
    path, out = locate(source), Path(out)
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise RgscaleError(f"{out}: --out must be a file that ends in .html.")
    refuse_existing(out, overwrite)
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        if is_store(path):
            page = _store_page(path, sources)
        elif path.is_dir():
            page = _run_page(path)
        else:
            page = _catalogue_page(path, sources, progress)
    with atomically(out) as staged:
        staged.write_text(page, "utf-8", "replace")
    return out


def _run_page(folder: Path) -> str:
    if not (folder / SUMMARY).exists():
        unfinished = "this run has no finished trial. Run `rgscale tune` again"
        cause = unfinished if (folder / RECORD).exists() else "give a catalogue, a store or a run"
        raise RgscaleError(f"{folder}: {cause}.")
    texts = [
        at.read_text("utf-8") for at in (folder / SUMMARY, folder / MODEL / CARD) if at.exists()
    ]
    return run_page(folder.name, texts, sorted((folder / FIGURES).glob("[!.]*.png")))


def _store_page(path: Path, most: int) -> str:
    from rgscale.store.read import Store

    store = Store(path)
    batches = (
        {"label": np.full(count(rows), "")} | rows | {"pictured": rows["cutout_index"] >= 0}
        for rows in store.batches("sources")
    )
    gallery, arrays = (
        choose(_own_columns(batches), most),
        store.cutouts(("cutout", "mask", *SCALARS)),
    )
    index = gallery.rows["cutout_index"]
    scalars = {name: arrays.pop(name)[:][index] for name in SCALARS}
    drawings = [
        drawing(portraits.from_store(take(arrays, at) | take(scalars, n), take(gallery.rows, n)))
        for n, at in enumerate(index.tolist())
    ]
    groups = (group for _, group in store.root["fields"].groups())
    images = {
        group.attrs["file"]: group["image"]
        for group in groups
        if group.attrs["file"] in gallery.marks
    }
    fields = [_field(gallery, file, partial(crop, at), at.shape) for file, at in images.items()]
    return sources_page(
        path.name, gallery.counts, gallery.rows, drawings, fields, given_labels=True
    )


def _catalogue_page(path: Path, most: int, progress: bool) -> str:
    needs = "those that `rgscale classify` writes"
    table = read_table(path, lambda names: set(_NEEDED) <= set(names), needs)
    gallery = choose(_own_columns(table.batches()), most)
    rows, by_file = gallery.rows, defaultdict(list)
    for n, file in enumerate(rows["file"].tolist()):
        by_file[file].append(n)
    files = list(dict.fromkeys([*gallery.marks, *by_file]))
    islands = _beside(path, "components", "source_id", rows["source_id"])
    about = _beside(path, "fields", "file", np.array(files, str))

    def draw(file: str) -> tuple[list[dict[str, Any]], dict[str, Any] | None] | None:
        own, at = take(about, about["file"] == file) if about else {}, _moved(file, path)
        known = {
            name: own[name][0].item() for name in ("pixel_scale", "plane") if own and count(own)
        }
        beam = own["beam_major"][0] if known else np.append(rows["beam_major"][by_file[file]], 1)[0]
        with TemporaryDirectory() as scratch:
            try:
                image = open_image(at, Settings(beam=float(beam), **known), Path(scratch))
            except RgscaleError:
                return None
            pictures = (
                portraits.from_image(image, take(rows, n), _places(islands, rows, n))
                for n in by_file[file]
            )
            shown = (
                _field(gallery, file, image.pixels.read, image.shape)
                if file in gallery.marks
                else None
            )
            return [drawing(picture) for picture in pictures], shown

    with start_runner(Resources(progress=progress)) as runner:
        drawn = dict(
            zip(files, runner.run("Images", [partial(draw, file) for file in files]), strict=True)
        )
    if lost := [file for file in files if not drawn[file]]:
        log.warning(
            "These images cannot be read, so their sources have no picture: %s", listed(lost)
        )
    drawings = {
        n: each for f in files if drawn[f] for n, each in zip(by_file[f], drawn[f][0], strict=True)
    }
    fields = [each[1] for each in drawn.values() if each and each[1]]
    ordered = [drawings.get(n) for n in range(count(rows))]
    return sources_page(path.name, gallery.counts, rows, ordered, fields, given_labels=False)


def _own_columns(batches: Iterable[Rows]) -> Iterator[Rows]:
    """Text files do not keep types: a column of blanks reads as numbers, and a flag as text."""
    for rows in batches:
        own = {
            n: v for n, v in rows.items() if n in (*COLUMNS, "cutout_index") or n.startswith("p_")
        }
        for name, values in own.items():
            if name in _TEXT and values.dtype.kind != "U":
                own[name] = np.where(values == values, values.astype(str), "")
            elif values.dtype.kind == "i" and name not in ("flags", "cutout_index"):
                own[name] = values.astype(float)
        primary = own.pop("is_primary", np.full(count(rows), True)).astype(str) == "True"
        yield own | {"pictured": primary & rows.get("pictured", True)}


def _beside(path: Path, name: str, key: str, wanted: np.ndarray) -> Rows:
    """The rows of a side table that are wanted. It has no columns if it is not there."""
    side = path.with_suffix(f".{name}{path.suffix}")
    if not side.exists():
        return {}
    table: UserTable = read_table(side, lambda names: key in names, key)
    keys = set(wanted.tolist())
    return concatenate(
        [
            take(rows, np.array([k in keys for k in rows[key].tolist()], bool))
            for rows in table.batches()
        ]
    )


def _places(islands: Rows, rows: Rows, n: int) -> np.ndarray:
    own = take(islands, islands["source_id"] == rows["source_id"][n]) if islands else {}
    own = own if own and count(own) else take(rows, [n])
    return np.column_stack([own["x"], own["y"]])


def _moved(file: str, catalogue: Path) -> Path:
    """An image that has moved is looked for beside the catalogue."""
    path = locate(file)
    return path if path.exists() else catalogue.with_name(path.name)


def _field(gallery: Gallery, file: str, read: Reader, shape: tuple[int, ...]) -> dict[str, Any]:
    marks = gallery.marks[file]
    columns = [marks[n].round(1).tolist() for n in "xy"] + [
        marks[n].tolist() for n in ("label", "source_id")
    ]
    about = {
        "name": Path(file).name,
        "count": gallery.totals[file],
        "marks": list(zip(*columns, strict=True)),
    }
    return about | overview(read, shape, float(np.nan_to_num(np.median(marks["rms"]), nan=1)))
