"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

from typer import Argument, Option

from rgscale.core.settings import Resources, Settings

Inputs = Annotated[
    list[str], Argument(metavar="INPUT...", help="Files, folders, s3:// URLs or @list.txt.")
]
Model = Annotated[str | None, Option(help="A model or run folder. By default, the shipped model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing output.")]
Workers = Annotated[int | None, Option(help="Cores to use. By default, all that are allowed.")]

_WHERE, _FINDER, _RESOURCES = "Where to look", "Finder", "Resources"
_SHARED: dict[str, tuple[Any, str | None, str, str]] = {
    "catalogue": (str | None, "TABLE", _WHERE, "One output row for each row of this table."),
    "position_columns": (str | None, "RA,DEC", _WHERE, "The table's position, if it has several."),
    "plane": (int | None, "N", _WHERE, "The plane of a cube, from 0."),
    "as_given": (bool, None, _WHERE, "Each catalogue row is a galaxy's centre: cut out there."),
    "cutouts": (bool, None, _WHERE, "Each image shows one source, at its centre."),
    "beam": (float | None, "ARCSEC", _FINDER, "The beam's FWHM, in place of the header's."),
    "pixel_scale": (float | None, "ARCSEC", _FINDER, "A pixel's size, in place of the header's."),
    "finder": (str | None, "MODEL", _FINDER, "A trained finder, or `segmenter` or `detector`."),
    "seed_sigma": (float, "SIGMA", _FINDER, "An island needs a pixel above this."),
    "grow_sigma": (float, "SIGMA", _FINDER, "An island extends down to this."),
    "noise_box": (float, "BEAMS", _FINDER, "The side of a cell of the noise mesh."),
    "noise_map": (str | None, "FILE", _FINDER, "A FITS map of the noise, on the image's pixels."),
    "background": (str, "zero|local", _FINDER, "Zero keeps diffuse flux."),
    "threshold": (str, "noise|paper", _FINDER, "How the mask for the features is made."),
    "workers": (int | None, "N", _RESOURCES, "Cores to use. By default, all that are allowed."),
    "tile": (int, "PIXELS", _RESOURCES, "The side of the tiles that fields are read in."),
    "memory": (str | None, "SIZE", _RESOURCES, "Use no more workers than fit in this, as 4GB."),
    "scheduler": (str | None, "ADDRESS", _RESOURCES, "Run on this Dask cluster."),
}


def with_chain_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `**options` to Typer as the options of the chain."""
    defaults = {
        field.name: field.default for kind in (Settings, Resources) for field in fields(kind)
    }
    signature = inspect.signature(command)
    parameters = list(signature.parameters.values())[:-1]
    for name, (kind, metavar, panel, text) in _SHARED.items():
        flag = "--" + name.replace("_", "-")
        option = Option(flag, metavar=metavar, help=text, rich_help_panel=panel)
        annotation = Annotated[kind, option]  # type: ignore[valid-type]
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(
            inspect.Parameter(name, keyword, default=defaults[name], annotation=annotation)
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
