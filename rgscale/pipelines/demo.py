"""`rgscale demo`."""

from pathlib import Path

from astropy.table import Table

from rgscale.core.files import refuse_existing
from rgscale.core.settings import Settings
from rgscale.io.images import open_image
from rgscale.io.inputs import StrPath
from rgscale.pipelines.classify import classify
from rgscale.pipelines.simulate import simulate, truth_path
from rgscale.report.field import draw_field

SIZE, SEED = 3072, 1


def demo(folder: StrPath = ".", *, overwrite: bool = False, progress: bool = False) -> Table:
    """Simulate a field, classify it and draw it. `meta["files"]` names what was written."""
    field, catalogue, picture = (
        Path(folder) / f"rgscale-demo{ending}" for ending in (".fits", "-galaxies.fits", ".png")
    )
    files = {"field": field, "truth": truth_path(field), "catalogue": catalogue, "picture": picture}
    # The catalogue's parts show that an earlier demo wrote these, so it can simply be repeated.
    overwrite |= catalogue.with_name(catalogue.name + ".parts").exists()
    for path in files.values():
        refuse_existing(path, overwrite)
    simulate(field, size=SIZE, seed=SEED, overwrite=overwrite)
    table = classify(field, catalogue, overwrite=overwrite, progress=progress)
    image = open_image(field, Settings())
    draw_field(image.pixels.read, image.shape, image.pixel_beam.width, table, picture)
    table.meta["files"] = {name: str(path) for name, path in files.items()}
    return table
