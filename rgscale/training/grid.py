"""A grid file: which networks to train, and how to split their data."""

import difflib
import itertools
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rgscale.core.errors import RgscaleError, naming
from rgscale.models.architecture import Detector, Segmenter
from rgscale.training.recipe import FinderRecipe, Recipe
from rgscale.training.xor import XorRecipe

BUILT_IN = Path(__file__).parent / "grids"
MAX_NETWORKS, MAX_SEEDS = 1000, 1000
RECIPES: dict[str, type[BaseModel]] = {
    "classifier": Recipe,
    "finder": FinderRecipe,
    "xor": XorRecipe,
}
Schema = TypeVar("Schema", bound=BaseModel)


class GridFile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    task: Literal["classifier", "finder", "xor"] = "classifier"
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 20
    baseline: str | None = None
    classes: list[str] | None = None
    validation_fold: str | None = None
    test_fold: str | None = None
    split_seed: Annotated[int, Field(ge=0)] = 0
    cross_validate: bool = False
    threshold: Literal["noise", "paper"] = "noise"
    scored_images: Annotated[int, Field(ge=1)] | None = None
    card: str = ""
    defaults: dict[str, Any] = {}
    networks: dict[str, dict[str, Any]] = {}
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}


@dataclass(frozen=True)
class Grid:
    file: GridFile
    recipes: dict[str, Any]
    baseline: str


def load_grid(
    name: str, overrides: dict[str, Any], fallbacks: dict[str, Any], task: str | None = None
) -> Grid:
    """`overrides` win over the grid's own settings, and `fallbacks` yield to them.

    `task` is that of a model to start from.
    """
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"))}
    with naming(name):
        try:
            text = built_in.get(name, Path(name)).read_text("utf-8-sig")
            file = _validated(GridFile, tomllib.loads(text), "")
        except OSError as error:
            names = ", ".join(built_in)
            raise RgscaleError(f"no such grid. Give a TOML file, or one of: {names}.") from error
        except ValueError as error:
            raise RgscaleError(f"it is not valid TOML: {error}. Correct that line.") from error
        if task not in (None, file.task):
            raise RgscaleError(f"its task is not that of --from. Give a grid for a {task}.")
        schema = RECIPES[file.task]
        recipes = {
            network: _validated(schema, fallbacks | file.defaults | own | overrides, f"{network}: ")
            for network, own in _networks(file).items()
        }
        baseline = file.baseline or next(iter(recipes))
        if baseline not in recipes:
            raise RgscaleError(f"baseline is {baseline!r}. Choose from: {', '.join(recipes)}.")
    return Grid(file, recipes, baseline)


def _networks(file: GridFile) -> dict[str, dict[str, Any]]:
    """Each named network at each combination of the swept values."""
    named = file.networks or {"" if file.sweep else "network": {}}
    combinations = itertools.product(named, *file.sweep.values())
    networks: dict[str, dict[str, Any]] = {}
    for name, *values in itertools.islice(combinations, MAX_NETWORKS + 1):
        swept = dict(zip(file.sweep, values, strict=True))
        full = ",".join([name] * bool(name) + [f"{key}={value}" for key, value in swept.items()])
        if not re.fullmatch(r"\w[\w .,=+\[\]-]{0,150}", full):
            raise RgscaleError(f"{full!r} cannot name a network. Use letters, digits, - and _.")
        if full.lower() in map(str.lower, networks):
            raise RgscaleError(f"{full!r} is there twice. Remove one.")
        networks[full] = named[name] | swept
    if len(networks) > MAX_NETWORKS:
        raise RgscaleError(f"it has over {MAX_NETWORKS} networks. Sweep fewer values.")
    return networks


def _validated(schema: type[Schema], values: dict[str, Any], place: str) -> Schema:
    spelt = {key.lower(): value for key, value in values.items()}
    for key in spelt.keys() & schema.model_fields.keys():
        if isinstance(spelt[key], str) and "Literal" in str(schema.model_fields[key].annotation):
            spelt[key] = spelt[key].lower()
    try:
        return schema.model_validate(spelt)
    except ValidationError as error:
        first = error.errors()[0]
        key, keys = (
            ".".join(str(part) for part in first["loc"] if "[" not in str(part)),
            list(schema.model_fields),
        )
        if not key:
            problem = first["msg"].removeprefix("Value error, ") + "."
        elif schema is Recipe and spelt.get("network") in (
            *get_args(Segmenter),
            *get_args(Detector),
        ):
            problem = 'this is a segmenter or a detector. Put task = "finder" at the top.'
        elif first["type"] != "extra_forbidden":
            problem = f"{key} is {first['input']!r}. {first['msg']}."
        elif schema is GridFile and key in Recipe.model_fields | FinderRecipe.model_fields:
            problem = f"{key} is a network's setting. Put it under [defaults]."
        elif close := difflib.get_close_matches(key.lower(), keys, 1):
            problem = f"unknown key {key!r}. Did you mean {close[0]!r}?"
        else:
            problem = f"unknown key {key!r}. The keys are: {', '.join(keys)}."
        raise RgscaleError(place + problem) from None
