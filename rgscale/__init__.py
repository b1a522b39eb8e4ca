"""Radio survey images in, a catalogue of classified galaxies out.

Each command is a function here. They load on first use, so that importing costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rgscale.core.errors import IncompleteError, RgscaleError
from rgscale.core.flags import Flag

if TYPE_CHECKING:
    from rgscale.pipelines.classify import classify
    from rgscale.pipelines.demo import demo
    from rgscale.pipelines.evaluate import evaluate
    from rgscale.pipelines.preprocess import preprocess
    from rgscale.pipelines.report import report
    from rgscale.pipelines.simulate import simulate
    from rgscale.pipelines.tune import tune
else:
    # Python binds a subpackage to its parent on first import. Doing that now leaves the name free.
    import_module("rgscale.report")
    import_module("rgscale.simulate")
    del report, simulate

__version__ = "0.1.0"
__all__ = [
    "Flag",
    "IncompleteError",
    "RgscaleError",
    "classify",
    "demo",
    "evaluate",
    "preprocess",
    "report",
    "simulate",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rgscale' has no attribute {name!r}")
    return getattr(import_module(f"rgscale.pipelines.{name}"), name)
