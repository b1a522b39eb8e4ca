import json
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from astropy.io import fits
from pycocotools import mask as coding

import rgscale
from rgscale import RgscaleError
from rgscale.core.scenes import Scene
from rgscale.io.scenes import load_scenes
from rgscale.training.overlap import overlapping
from tests.sky import sky, write

SHAPE = 100, 120
MASK = np.pad(np.ones((10, 20), "u1"), ((30, 60), (50, 50)))
BOX = [50, 30, 70, 40]


def coco(folder, **changes):
    runs = coding.encode(np.asfortranarray(MASK))
    outlines = [[50, 30, 70, 30, 70, 40, 50, 40]], runs | {"counts": runs["counts"].decode()}
    for split, outline in zip(("train", "val", "test"), (*outlines, outlines[0]), strict=True):
        (folder / split).mkdir(parents=True)
        PIL.Image.fromarray(200 * MASK).save(folder / split / "a.png")
        marked = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [50, 30, 20, 10]}
        content = {
            "images": [{"id": 7, "file_name": "a.png", "height": SHAPE[0], "width": SHAPE[1]}],
            "categories": [{"id": 3, "name": "FR-II"}],
            "annotations": [marked | {"segmentation": outline} | changes],
        }
        (folder / "annotations").mkdir(exist_ok=True)
        (folder / "annotations" / f"{split}.json").write_text(json.dumps(content))
    return folder


def papers_layout(folder, kind="spurious", mask=MASK):
    (folder / "masks").mkdir(parents=True)
    for n in range(3):
        write(folder / "imgs" / f"{n}.fits", sky(SHAPE, [(60, 35, 20)], n))
        fits.writeto(folder / "masks" / f"{n}_obj1.fits", mask)
        objects = [{"mask": f"{n}_obj1.fits", "class": kind, "nislands": 1}]
        (folder / "masks" / f"mask_{n}.json").write_text(json.dumps({"objs": objects}))
    return folder


@pytest.mark.parametrize(("make", "label"), [(coco, "FR-II"), (papers_layout, "sidelobe")])
def test_each_layout_gives_the_same_objects(make, label, tmp_path):
    scenes, _ = load_scenes(make(tmp_path / "d"))
    assert scenes.classes == (label,)
    for (scene,) in scenes.splits.values():
        np.testing.assert_array_equal(scene.classes(), MASK)
        assert scene.boxes.tolist() == [BOX]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: coco(d, category_id=9), r"test\.json: .*unknown class 9"),
        (lambda d: coco(d, segmentation={"size": [9, 9], "counts": [81]}), "a.png is 9 x 9 pixels"),
        (lambda d: coco(d, segmentation=[]), "boxes without masks"),
        (
            lambda d: (coco(d) / "val/a.png").unlink(),
            r"val\.json: its image .*val/a.png is missing",
        ),
        (lambda d: papers_layout(d, kind="blob"), r"mask_0\.json: unknown class 'blob'"),
        (lambda d: papers_layout(d, mask=MASK[1:]), r"0_obj1\.fits: this mask is 120 x 99"),
        (lambda d: d.mkdir(), "no annotations"),
    ],
)
def test_bad_annotations_are_named_before_training(make, message, tmp_path):
    make(tmp_path / "d")
    with pytest.raises(RgscaleError, match=message):
        rgscale.tune(tmp_path / "d", out=tmp_path / "r", grid="segmentation")
    assert not (tmp_path / "r").exists()


def test_simulated_masks_have_each_kind_where_the_truth_puts_it(tmp_path):
    truth = rgscale.simulate(tmp_path / "f.fits", size=1000, density=2500, seed=1, masks=True)
    scenes, _ = load_scenes(tmp_path, draw=False)
    (scene,) = scenes.splits["train"]
    assert (scenes.classes, scene.telescope) == (("compact", "extended", "sidelobe"), "VLA")
    points = truth[(truth["label"] == "Compact") & (truth["total_flux"].value > 0.002)]
    marked = scene.classes()[tuple(np.round([points["y"], points["x"]]).astype(int))]
    assert np.mean(marked == 1) > 0.97
    assert np.percentile(scene.image[scene.classes() > 0], 1) > 2.5
    parts = [replace(scene, image=scene.image[at : at + 400]) for at in (0, 250, 600)]
    assert overlapping(parts[1:], parts[:1]).tolist() == [True, False]


def test_a_like_pattern_of_sidelobes_is_not_shared_sky():
    def field(seed, corner):
        image = np.zeros((900, 900), "f2")
        image[tuple(np.random.default_rng(seed).integers(900, size=(2, 600)))] = 9
        image[corner : corner + 12, corner : corner + 12] = 0
        image[corner + np.array([0, 2, 5, 6, 9, 11]), corner + np.array([1, 6, 0, 9, 4, 11])] = 9
        return Scene("", image, None, np.empty(0), np.empty((0, 4)))

    assert overlapping([field(0, 400), field(1, 430)], [field(1, 430)]).tolist() == [False, True]


def test_an_outside_detectors_results_are_scored(tmp_path):
    data, path = coco(tmp_path / "d"), tmp_path / "results.json"
    found = {"image_id": 7, "category_id": 3, "bbox": [50, 30, 16, 10], "score": 0.9}
    path.write_text(json.dumps([found]))
    scores = rgscale.evaluate(data, results=path).meta
    assert [scores[name] for name in ("map50", "object_f1", "tight_f1")] == pytest.approx([1, 1, 0])
    path.write_text(json.dumps([found | {"image_id": 8}]))
    with pytest.raises(RgscaleError, match="not in the fold: 8"):
        rgscale.evaluate(data, results=path)
