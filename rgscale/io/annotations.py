"""Which objects each image holds: from COCO files, Sortino et al.'s layout, or `simulate`."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from rgscale.core.boxes import box_areas
from rgscale.core.errors import RgscaleError, listed, naming
from rgscale.core.region import Region
from rgscale.core.scenes import KINDS, SIDELOBE
from rgscale.io.fits_image import open_fits

MASKS_SUFFIX = ".masks.fits"
Shape = tuple[int, int]


@dataclass(frozen=True)
class Annotated:
    """`draw` gives a map of one more than each pixel's object, for the image's shape."""

    image: Path
    listed_in: Path
    labels: list[str]
    draw: Callable[[Shape], np.ndarray]
    boxes: np.ndarray | None = None  # By default, those of the masks.
    has_masks: bool = True
    telescope: str = ""
    number: int = 0


def read_annotations(data: Path) -> tuple[list[Annotated], dict[Any, str]]:
    """Every annotated image in a folder or a COCO file, and the classes by their COCO ids."""
    if not data.exists():
        raise RgscaleError(f"{data}: no such folder. Give a folder of annotated images.")
    files = sorted(data.rglob("*")) if data.is_dir() else [data]
    images: list[Annotated] = []
    categories: dict[Any, str] = {}
    for file in (file for file in files if not file.name.startswith(".")):
        with reading(file):
            if file.name.endswith(MASKS_SUFFIX):
                images.append(_simulated(file))
            elif file.suffix.lower() == ".json":
                content = json.loads(file.read_bytes())
                if "objs" in content:
                    images.append(_listed_objects(file, content))
                elif "images" in content:
                    own = {each["id"]: str(each["name"]) for each in content["categories"]}
                    images += _coco(file, content, own)
                    categories = own | categories
    if not images:
        raise RgscaleError(
            f"{data}: it holds no annotations. Give COCO files, masks/mask_X.json beside "
            "imgs/X.fits, or fields from `rgscale simulate --masks`."
        )
    return images, categories


@contextmanager
def reading(file: Path) -> Iterator[None]:
    with naming(file):
        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise RgscaleError(f"these annotations cannot be read: {cause}. Mend it.") from error


def _simulated(file: Path) -> Annotated:
    image = file.with_name(file.name.removesuffix(MASKS_SUFFIX) + ".fits")
    labels = [_kind(name) for name in fits.getdata(file, "OBJECTS")["class"]]
    return Annotated(image, file, labels, partial(_mask_file, file))


def _listed_objects(file: Path, content: dict[str, Any]) -> Annotated:
    def draw(shape: Shape) -> np.ndarray:
        owners = np.zeros(shape, np.int32)
        for number, each in enumerate(content["objs"], 1):
            owners[_mask_file(file.parent / each["mask"], shape) > 0] = number
        return owners

    image = file.parent.parent / "imgs" / (file.stem.removeprefix("mask_") + ".fits")
    labels = [_kind(each["class"]) for each in content["objs"]]
    return Annotated(image, file, labels, draw, telescope=str(content.get("telescope", "")))


def _kind(name: str) -> str:
    kind = str(name).strip().lower().replace("spurious", SIDELOBE)
    if kind not in KINDS:
        raise RgscaleError(f"unknown class {name!r}. Use spurious, {listed(KINDS)}.")
    return kind


def _mask_file(path: Path, shape: Shape) -> np.ndarray:
    with naming(path.name):
        pixels = open_fits(path).pixels
        _check_size(pixels.shape, shape, "this mask")
        return np.nan_to_num(pixels.read(Region.whole(shape))).astype(np.int32)


def _check_size(size: Any, shape: Shape, what: str) -> None:
    if tuple(size) != shape:
        raise RgscaleError(
            f"{what} is {size[1]} x {size[0]} pixels, but the image is {shape[1]} x {shape[0]}. "
            "Make them the same."
        )


def _coco(file: Path, content: dict[str, Any], categories: dict[Any, str]) -> Iterator[Annotated]:
    by_image = defaultdict(list)
    for each in content.get("annotations", []):
        if each["category_id"] not in categories:
            raise RgscaleError(
                f"annotation {each.get('id')} has the unknown class {each['category_id']!r}. Add "
                "it to `categories`."
            )
        by_image[each["image_id"]].append(each)
    if strays := set(by_image) - {image["id"] for image in content["images"]}:
        raise RgscaleError(
            f"it annotates images that it does not list: {listed(strays)}. Add them."
        )
    split = file.stem.rpartition("_")[2]
    roots = file.parent, file.parent.parent
    folders = [root / part for part in (split, f"images/{split}", "", "images") for root in roots]
    for image in content["images"]:
        own, name = by_image[image["id"]], image["file_name"].replace("\\", "/")
        boxes = np.array([each["bbox"] for each in own], float).reshape(len(own), 4)
        boxes[:, 2:] += boxes[:, :2]
        yield Annotated(
            next((at / name for at in folders if os.path.isfile(at / name)), folders[1] / name),
            file,
            [categories[each["category_id"]] for each in own],
            partial(_draw_coco, image, own, boxes),
            boxes,
            all(each.get("segmentation") for each in own),
            str(image.get("telescope", "")),
            image["id"],
        )


def _draw_coco(
    image: dict[str, Any], own: list[Any], boxes: np.ndarray, shape: Shape
) -> np.ndarray:
    from pycocotools import mask as coding

    what = f"the mask of {image['file_name']}"
    _check_size((image.get("height", shape[0]), image.get("width", shape[1])), shape, what)
    owners = np.zeros(shape, np.int32)
    # The smaller of two that overlap is drawn last.
    for index in np.argsort(-box_areas(boxes), kind="stable"):
        outline = own[index].get("segmentation")
        if isinstance(outline, dict):
            _check_size(outline["size"], shape, what)
            listed_out = isinstance(outline["counts"], list)
            runs = coding.frPyObjects(outline, *shape) if listed_out else outline
        else:
            polygons = [points for points in outline or [] if len(points) >= 6]
            polygons = polygons or [boxes[index, [0, 1, 2, 1, 2, 3, 0, 3]].tolist()]
            runs = coding.merge(coding.frPyObjects(polygons, *shape))
        owners[coding.decode(runs) > 0] = index + 1
    return owners


def write_masks(path: Path, owners: np.ndarray, kinds: np.ndarray) -> None:
    table = fits.BinTableHDU.from_columns([fits.Column("class", "8A", array=kinds)], name="OBJECTS")
    fits.HDUList([fits.PrimaryHDU(), fits.CompImageHDU(owners, name="OWNERS"), table]).writeto(path)
