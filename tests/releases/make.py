"""Writes the small store, runs and models of a format, which every later release must open.

Run `python -m tests.releases.make` once for each new format, and keep the older archives.
"""

import os
import tarfile
import tempfile
from pathlib import Path

import rgscale
from rgscale.store.write import FORMAT
from tests.sky import sky, write, write_class_folders

GRIDS = {
    "classifier": "seeds = 1\n[defaults]\nsize = 16\nepochs = 10\nbatch_size = 8\n",
    "segmenter": "task = 'finder'\nseeds = 1\n[defaults]\nwidth = 2\ncrop = 64\nepochs = 1\n"
    "batch_size = 4\nscaling = 'noise'\nlearning_rate = 0.01\ndice = 1\n",
    "xor": "task = 'xor'\nseeds = 2\n[defaults]\nepochs = 20\n",
}


def make(archive):
    write(Path("field.fits"), sky((96, 96), [(40, 50, 60, 1.5), (58, 52, 50, 1.5), (80, 12, 30)]))
    rgscale.preprocess("field.fits", "store.zarr")
    data = {"classifier": "labelled.zarr", "segmenter": "annotated", "xor": None}
    rgscale.preprocess(write_class_folders(Path("classes"), 16), data["classifier"], cutouts=True)
    for seed, split in enumerate(("train", "val", "test")):
        rgscale.simulate(f"annotated/{split}.fits", size=400, density=3000, seed=seed, masks=True)
    for name, text in GRIDS.items():
        Path(f"{name}.toml").write_text(text)
        rgscale.tune(data[name], out=name, grid=f"{name}.toml", workers=1)
    rgscale.classify("store.zarr", "classed.ecsv", model="classifier")
    rgscale.classify("field.fits", "found.ecsv", model="classifier", finder="segmenter")

    def wanted(member):
        return None if {"figures", "tensorboard"} & set(Path(member.name).parts) else member

    with tarfile.open(archive, "w:xz") as kept:
        for name in ("field.fits", "store.zarr", "classed.ecsv", "found.ecsv", "xor.toml", *GRIDS):
            kept.add(name, filter=wanted)


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name(f"format-{FORMAT}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        make(archive)
