"""What every figure shares."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from rgscale.core.files import atomically

# A decorator, so that a dollar sign in a class or file name is not read as mathematics.
plain_text = matplotlib.rc_context({"text.parse_math": False})


def save_figure(figure: Figure, path: Path) -> None:
    with atomically(path) as staged:
        figure.savefig(staged, dpi=110)
