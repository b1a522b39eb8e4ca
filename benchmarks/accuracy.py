"""The shipped model on real galaxies. Each is scored by the one network that never saw its fold."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
from astropy.io import fits
from astropy.table import Table, vstack
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import rgscale
from benchmarks.fields import EMU_A_BEAM, stitch
from rgscale import Flag
from rgscale.core.columns import CLASSES
from rgscale.core.settings import Settings
from rgscale.io.images import open_image
from rgscale.metrics.calibration import calibration_error, class_weights
from rgscale.models.saved import load_model, save_model
from rgscale.pipelines.simulate import inject
from rgscale.simulate.field import patch_of_sky
from rgscale.simulate.surveys import SURVEYS

WHOLE = ", by the whole model"  # Four of its five networks have seen each galaxy.


def fold_models(folder: Path) -> Iterator[tuple[str, Path]]:
    model = load_model()
    for graph in model.graphs:
        save_model(folder / f"model-{graph.fold}", replace(model, graphs=(graph,)), [], "")
        yield graph.fold, folder / f"model-{graph.fold}"


def by_class(right: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    return {label: right[truth == label].mean() for label in CLASSES if label in truth}


def cutouts(shared: Path, folder: Path) -> dict[str, float]:
    pooled = {}
    for name in ("radio-galaxy-dataset", "first-cutouts"):
        labels, tables = Table.read(shared / "data" / name / "labels.csv"), []
        for fold, model in fold_models(folder):
            own = labels[labels["fold"].astype(str) == fold]
            files = [shared / "data" / name / file for file in own["file"]]
            tables.append(Table(rgscale.classify(files, cutouts=True, model=model), meta={}))
            tables[-1]["truth"], tables[-1]["png"] = (
                own["label"],
                own["png" if "png" in own.colnames else "file"],
            )
        pooled[name] = vstack(tables, metadata_conflicts="silent")
    png, raw = pooled.values()
    truth = np.array([CLASSES.index(label) for label in png["truth"]])
    weights, right = class_weights(truth, np.ones(4)), np.array(png["label"] == png["truth"])
    chances = np.column_stack([png[f"p_{label.lower()}"] for label in CLASSES])
    of_png, raw_right = dict(png.iterrows("png", "label")), np.array(raw["label"] == raw["truth"])
    disagree = np.array(png["flags"] & Flag.FEATURES_DISAGREE > 0)
    png[np.argsort(right - chances.max(axis=1))[:100]].write(
        folder / "mistakes.ecsv", overwrite=True
    )
    return {
        "PNG, class-balanced accuracy": weights @ right,
        **{f"PNG {name}": value for name, value in by_class(right, png["truth"]).items()},
        "calibration error": calibration_error(chances, truth, weights),
        "FEATURES_DISAGREE on right answers": disagree[right].mean(),
        "FEATURES_DISAGREE on wrong answers": disagree[~right].mean(),
        "raw FITS, accuracy": raw_right.mean(),
        **{f"raw {name}": value for name, value in by_class(raw_right, raw["truth"]).items()},
        "raw FITS, same class as its PNG": np.mean(
            [of_png[row["png"]] == row["label"] for row in raw]
        ),
    }


def mosaics(shared: Path, folder: Path) -> dict[str, float]:
    """Galaxies found blind, and cut out as given after each change to the image."""
    labels, tables = Table.read(shared / "data/first-cutouts/labels.csv"), []
    usable = labels[(labels["size"] == 300) & (labels["dec"] > 4.56)]
    for fold, model in fold_models(folder):
        count, path = np.sum(usable["fold"].astype(str) == fold), folder / "fold.fits"
        truth = stitch(shared, path, math.ceil(math.sqrt(count)), fold)[:count]
        truth.write(folder / "centres.csv", overwrite=True)
        answers = {
            "truth": truth["label"],
            "blind": _blind(rgscale.classify(path, model=model), truth),
        }
        for name, changed in _changes(path, folder / "changed.fits"):
            options = {"catalogue": folder / "centres.csv", "as_given": True, "model": model}
            answers[name] = rgscale.classify(changed, **options)["label"].value
            answers[name + WHOLE] = rgscale.classify(changed, **options | {"model": None})[
                "label"
            ].value
        tables.append(Table(answers))
    pooled = vstack(tables)
    result = {"galaxies": len(pooled)}
    for name in ("centred", "blind"):
        right = np.array(pooled[name] == pooled["truth"])
        result[f"{name}, accuracy"] = right.mean()
        result |= {
            f"{name} {label}": share for label, share in by_class(right, pooled["truth"]).items()
        }
    result["blind, left without a class"] = np.mean(pooled["blind"] == "")
    for name in pooled.colnames[4:]:
        unchanged = "centred" + WHOLE * name.endswith(WHOLE)
        result[f"same class {name}"] = np.mean(pooled[name] == pooled[unchanged])
    return result


def _blind(found: Table, truth: Table) -> list[str]:
    """The class of the brightest row within each galaxy's radius."""
    classes = []
    for x, y, radius in truth.iterrows("x", "y", "radius"):
        near = found[np.hypot(found["x"].value - x, found["y"].value - y) < radius]
        classes.append(near["label"][near["total_flux"].argmax()] if len(near) else "")
    return classes


def _changes(path: Path, changed: Path) -> Iterator[tuple[str, Path]]:
    pixels, header = fits.getdata(path, header=True)
    pixels, side = np.nan_to_num(pixels.astype("f4")), len(pixels)
    cells = pixels.reshape(side // 300, 300, -1, 300)

    def written(image: np.ndarray, **cards: object) -> Path:
        new = header.copy()
        new.update(cards)
        fits.writeto(changed, image, new, overwrite=True)
        return changed

    yield "centred", path
    yield "in mJy", written(pixels * 1000, BUNIT="mJy/beam")
    yield "mirrored", written(cells[..., ::-1].reshape(side, side))
    turned = ndimage.rotate(cells, 37, (1, 3), reshape=False)
    yield "turned 37 degrees", written(turned.reshape(side, side))
    finer = ndimage.zoom(pixels, 2, grid_mode=True, mode="nearest")
    cards = {"CDELT1": -0.00025, "CDELT2": 0.00025, "CRPIX1": side + 0.5, "CRPIX2": side + 0.5}
    yield "on half-size pixels", written(finer, **cards)
    inject(changed, open_image(path, Settings()), SURVEYS["askap"], EMU_A_BEAM, 24)
    yield "among EMU's neighbours", changed


def novelty(shared: Path, folder: Path) -> dict[str, float]:
    """Odd shapes in FIRST-like noise, against the test galaxies, which the detector never saw."""
    labels = Table.read(shared / "data/radio-galaxy-dataset/labels.csv")
    files = [
        shared / "data/radio-galaxy-dataset" / file
        for file in labels["file"][labels["fold"] == "test"]
    ]
    ordinary = rgscale.classify(files)["novelty"].value
    ordinary = ordinary[np.isfinite(ordinary)]  # One published image is blank.
    rng, result = np.random.default_rng(25), {}
    y, x = (np.indices((300, 300)) - 149.5) / 3
    noise = patch_of_sky(1500, 3, 0, 25)[0]
    for name in ("rings", "X shapes", "stripes", "diffuse emission"):
        for n in range(50):
            place = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
            shape = ndimage.gaussian_filter(_odd_shape(name, place, rng), 1.27)
            top, left = rng.integers(1200, size=2)
            image = noise[
                top : top + 300, left : left + 300
            ] + shape / shape.max() * 10 ** rng.uniform(1.2, 2.3)
            fits.writeto(
                folder / f"odd-{n}.fits", np.where(image > 3, image, 0).astype("f4"), overwrite=True
            )
        files = [folder / f"odd-{n}.fits" for n in range(50)]
        odd = rgscale.classify(files, cutouts=True, beam=5.4, pixel_scale=1.8)["novelty"].value
        odd = np.nan_to_num(odd)
        result[name] = roc_auc_score([0] * len(ordinary) + [1] * len(odd), np.r_[ordinary, odd])
    return result


def _odd_shape(name: str, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`place` is in beams from the centre."""
    reach, width = rng.uniform(4, 12), rng.uniform(0.3, 1)
    if name == "rings":
        return np.exp(-(((abs(place) - reach) / width) ** 2))
    if name == "X shapes":
        arms = (place, place * np.exp(1j * rng.uniform(0.9, 1.57)))
        return sum(np.exp(-((arm.imag / width) ** 2) - (arm.real / reach) ** 6) for arm in arms)
    if name == "stripes":
        return np.maximum(np.cos(2 * np.pi * place.real / reach), 0) * np.exp(
            -(abs(place / 30) ** 2)
        )
    cloud = ndimage.gaussian_filter(rng.normal(size=place.shape), reach)
    return np.exp(0.7 * cloud / cloud.std() - abs(place / (2 * reach)) ** 2)


def emu_galaxies(shared: Path, folder: Path) -> dict[str, float]:
    """FR-I against FR-II on RadioGalaxyNET. The stretch is undone by the guess that suits `val`."""

    def scored(split: str, decades: float) -> tuple[np.ndarray, ...]:
        data = shared / "data/radiogalaxynet"
        coco = json.loads((data / f"annotations/{split}.json").read_text())
        names = {image["id"]: image["file_name"] for image in coco["images"]}
        kinds = {kind["id"]: kind["name"] for kind in coco["categories"]}
        notes = [
            note for note in coco["annotations"] if kinds[note["category_id"]] in ("FR-I", "FR-II")
        ]
        for n, note in enumerate(notes):
            # Each island was stretched to its own peak, so neighbours have to be left out.
            left, top, width, height = (math.ceil(edge) for edge in note["bbox"])
            box = np.asarray(PIL.Image.open(data / split / names[note["image_id"]]))
            box = box[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1] / 255
            linear = np.pad(10 ** (decades * box) * (box > 0), 100).astype("f4")
            fits.writeto(folder / f"emu-{n}.fits", linear, overwrite=True)
        files = [folder / f"emu-{n}.fits" for n in range(len(notes))]
        rows = rgscale.classify(files, cutouts=True, beam=15, pixel_scale=2)
        is_frii = np.array([kinds[note["category_id"]] == "FR-II" for note in notes])
        chance = np.nan_to_num((rows["p_frii"] / (rows["p_fri"] + rows["p_frii"])).value, nan=0.5)
        return is_frii, chance, rows["size"].value > 6 * 15

    decades = max((0.5, 1, 2), key=lambda guess: roc_auc_score(*scored("val", guess)[:2]))
    is_frii, chance, large = scored("test", decades)
    return {
        "decades of stretch assumed": decades,
        "galaxies": len(is_frii),
        "area under the ROC curve": roc_auc_score(is_frii, chance),
        "galaxies over 6 beams": large.sum(),
        "their area under the ROC curve": roc_auc_score(is_frii[large], chance[large]),
        "FR-I right": np.mean(chance[~is_frii] < 0.5),
        "FR-II right": np.mean(chance[is_frii] >= 0.5),
    }
