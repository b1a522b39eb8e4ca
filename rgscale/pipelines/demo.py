"""`rgscale demo`."""

from pathlib import Path

from astropy.table import Table

from rgscale.core.files import refuse_existing
from rgscale.core.places import StrPath
from rgscale.pipelines.classify import classify
from rgscale.pipelines.report import report
from rgscale.pipelines.simulate import simulate, truth_path

SIZE, SEED = 3072, 1


def demo(folder: StrPath = ".", *, overwrite: bool = False, progress: bool = False) -> Table:
    """Simulate a field, classify it and make its page. `meta["files"]` names what was written."""
    field, catalogue, page = (
        Path(folder) / f"rgscale-demo{ending}" for ending in (".fits", "-galaxies.fits", ".html")
    )
    files = {"field": field, "truth": truth_path(field), "catalogue": catalogue, "page": page}
    # The catalogue's parts show that an earlier demo wrote these, so it can simply be repeated.
    overwrite |= catalogue.with_name(catalogue.name + ".parts").exists()
    for path in files.values():
        refuse_existing(path, overwrite)
    simulate(field, size=SIZE, seed=SEED, overwrite=overwrite)
    table = classify(field, catalogue, overwrite=overwrite, progress=progress)
    report(catalogue, page, overwrite=overwrite)
    table.meta["files"] = {name: str(path) for name, path in files.items()}
    return table
