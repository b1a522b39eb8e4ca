"""The options that `classify` and `preprocess` share."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rgscale.core.errors import RgscaleError


def check_range(option: str, value: float | None, least: float, most: float = math.inf) -> None:
    if value is not None and not (least <= value <= most and math.isfinite(value)):
        span = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise RgscaleError(f"{option} is {value:g}. Give a value that is {span}.")


def check_choice(option: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise RgscaleError(f"{option} is {value!r}. Choose from: {', '.join(choices)}.")


@dataclass(frozen=True)
class Settings:
    """Everything that changes a result."""

    catalogue: Path | None = None
    position_columns: str | None = None
    as_given: bool = False
    cutouts: bool = False
    beam: float | None = None
    pixel_scale: float | None = None
    plane: int | None = None
    finder: Path | None = None
    seed_sigma: float = 5.0
    grow_sigma: float = 3.0
    noise_box: float = 32.0
    noise_map: Path | None = None
    background: Literal["zero", "local"] = "zero"
    threshold: Literal["noise", "paper"] = "noise"

    def __post_init__(self) -> None:
        check_range("--beam", self.beam, 1e-6)
        check_range("--pixel-scale", self.pixel_scale, 1e-6)
        check_range("--plane", self.plane, 0)
        check_range("--seed-sigma", self.seed_sigma, 1)
        check_range("--grow-sigma", self.grow_sigma, 1, self.seed_sigma)
        check_range("--noise-box", self.noise_box, 8, 500)
        check_choice("--background", self.background, "zero", "local")
        check_choice("--threshold", self.threshold, "noise", "paper")
        if self.as_given and not self.catalogue:
            raise RgscaleError("--as-given needs positions. Add --catalogue TABLE.")
        if self.cutouts and self.finder:
            raise RgscaleError("--finder searches fields. Leave out --cutouts, or --finder.")
        if self.cutouts and self.catalogue:
            raise RgscaleError("--cutouts and --catalogue both say where to look. Give only one.")


@dataclass(frozen=True)
class Resources:
    """Where and how the work runs. None of it changes a result."""

    workers: int | None = None
    tile: int = 2048
    memory: str | int | None = None
    scheduler: str | None = None
    client: Any = None  # A Dask client, in place of a scheduler's address.
    progress: bool = False

    def __post_init__(self) -> None:
        check_range("--workers", self.workers, 1)
        check_range("--tile", self.tile, 16)
