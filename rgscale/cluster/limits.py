"""The cores and memory that this process may use."""

import os
from collections.abc import Iterator
from pathlib import Path

from dask.utils import parse_bytes

from rgscale.core.errors import RgscaleError


def allowed_cores() -> int:
    """Dask heeds affinity and cgroups. Slurm may be set up to enforce neither."""
    from dask.system import cpu_count

    given = _slurm("SLURM_CPUS_PER_TASK") or _slurm("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), given) if given else cpu_count()


def allowed_bytes() -> int:
    import psutil

    limits = [psutil.virtual_memory().total, *cgroup_limits()]
    megabytes = _slurm("SLURM_MEM_PER_NODE") or _slurm("SLURM_MEM_PER_CPU") * allowed_cores()
    return min([*limits, megabytes << 20] if megabytes else limits)


def memory_bytes(size: str | int) -> int:
    try:
        return int(parse_bytes(size))
    except ValueError:
        raise RgscaleError(f"--memory is {size!r}. Give a size such as 4GB.") from None


def _slurm(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of this process's group and those above it. A batch job's is not the topmost."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for level in [Path(group), *Path(group).parents] if name else []:
            file = root / "sys/fs/cgroup" / controllers / level.relative_to("/") / str(name)
            if file.exists() and (text := file.read_text().strip()).isdigit():
                yield int(text)
