"""The Slurm scripts on a real Slurm of one node, on loopback; and the Compose file's syntax."""

import getpass
import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from astropy.table import Table

from tests.sky import free_ports

DEPLOY = Path(__file__).parents[2] / "deploy"
SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@pytest.fixture(scope="module")
def sbatch(program, tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    config = SLURM.format(host=host, ports=free_ports(2), user=getpass.getuser(), folder=folder)
    (folder / "slurm.conf").write_text(config)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}
    files = {"socket": "munge.socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = [program("munged"), "-F", "-f", *(f"--{k}={folder / v}" for k, v in files.items())]
    with ExitStack() as stack:
        for line in (munge, [program("slurmctld"), "-D"], [program("slurmd"), "-D"]):
            daemon = stack.enter_context(subprocess.Popen(line, env=environment, cwd=folder))
            stack.callback(daemon.terminate)
            time.sleep(0.5)

        def submit(cwd, *arguments):
            options = {"cwd": cwd, "env": environment, "text": True}
            line = ["sbatch", "--parsable", "--output=log", "--time=4", *arguments]
            show = ["scontrol", "show", "job", subprocess.check_output(line, **options).strip()]
            for _ in range(600):  # sbatch's own --wait sleeps for up to half a minute.
                state = re.search(r"JobState=(\w+)", subprocess.check_output(show, **options))[1]
                if state not in ("PENDING", "RUNNING", "COMPLETING"):
                    break
                time.sleep(0.5)
            assert state == "COMPLETED", (cwd / "log").read_text()

        yield submit


def test_a_dask_job(sbatch, tiled_sky, tmp_path):
    sbatch(
        tmp_path,
        "--ntasks=2",
        DEPLOY / "slurm/dask.sbatch",
        "classify",
        tiled_sky,
        "--out",
        "c.fits",
    )
    assert len(Table.read(tmp_path / "c.fields.fits")) == 9
    assert not list(tmp_path.glob(".rgscale-job*"))


def test_a_ray_job(sbatch, tmp_path):
    options = ["--grid", "xor", "--seeds", "2", "--out", "run"]
    sbatch(tmp_path, "--cpus-per-task=1", DEPLOY / "slurm/ray.sbatch", *options)
    assert Table.read(tmp_path / "run/results.csv")["status"].tolist() == ["done"] * 10


def test_the_compose_file_is_valid_and_publishes_nothing(program, tmp_path):
    line = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "--profile", "client"]
    environment = os.environ | {"DATA": str(tmp_path), "OWNER": "1:1"}
    text = subprocess.check_output([*line, "config", "--format", "json"], env=environment)
    services = json.loads(text)["services"]
    assert set(services) == {"scheduler", "worker", "rgscale"}
    assert not any("ports" in service for service in services.values())
    build = services["scheduler"]["build"]
    for line in (Path(build["context"]) / build["dockerfile"]).read_text().splitlines():
        for source in line.split()[1:-1] if line.startswith("COPY") else []:
            assert (Path(build["context"]) / source).exists()
