"""The one way that pixel kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with Numba, release the GIL, and keep the machine code between runs.

    Sums may be reordered so that they vectorise, but NaN keeps its meaning. A kernel calls only
    kernels of its own file, because Numba's cache does not notice changes to any other.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No writable cache folder, as in a read-only container.
        return cast(Function, numba.njit(**options)(function))
