"""`rgscale report`."""

import logging
import warnings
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
    rows = gallery.rows
    files = list(dict.fromkeys([*gallery.marks, *rows["file"].tolist()]))
    islands = _beside(path, "components", "source_id", rows["source_id"])
    about = _beside(path, "fields", "file", np.array(files, str))
    drawings: list[dict[str, Any] | None] = [None] * count(rows)
    lost = []

    def draw(file: str) -> dict[str, Any] | None:
        """Fills in the file's drawings, and returns its overview if it gets one."""
        own = np.flatnonzero(rows["file"] == file).tolist()
        with TemporaryDirectory() as scratch:
            try:
                settings = _as_measured(file, about, rows)
                image = open_image(_moved(file, path), settings, Path(scratch))
            except RgscaleError:
                lost.append(file)
                return None
            for n in own:
                places = _places(islands, rows, n)
                drawings[n] = drawing(portraits.from_image(image, take(rows, n), places))
            marked = file in gallery.marks
            return _field(gallery, file, image.pixels.read, image.shape) if marked else None

    with start_runner(Resources(progress=progress)) as runner:
        fields = list(filter(None, runner.run("Images", [partial(draw, file) for file in files])))
    if lost:
        log.warning("These images cannot be read, so have no pictures: %s", listed(sorted(lost)))
    return sources_page(path.name, gallery.counts, rows, drawings, fields, given_labels=False)


def _as_measured(file: str, fields: Rows, rows: Rows) -> Settings:
    """The options that open an image as it was, from its row of either table."""
    for table in (fields, rows):
        if table and len(own := np.flatnonzero(table["file"] == file)):
            known = {n: table[n][own[0]].item() for n in ("pixel_scale", "plane") if n in table}
            return Settings(beam=float(table["beam_major"][own[0]]), **known)
    return Settings()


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
