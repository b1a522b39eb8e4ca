import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from astropy.table import Table
from distributed import Client, LocalCluster

import rgscale
from rgscale import RgscaleError
from rgscale.cluster import dask_session, limits
from rgscale.cluster.runner import UNITS_A_WORKER, Step, start_runner
from rgscale.core import files
from rgscale.core.settings import Resources, Settings
from rgscale.pipelines import workspace
from rgscale.pipelines.job import Job, attempt
from rgscale.pipelines.lock import exclusively
from rgscale.pipelines.units import open_field
from tests.sky import assert_same, command, sky, write

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_cluster_changes_nothing(cluster, field, catalogue, tmp_path):
    options = {"scheduler": cluster.scheduler_address, "tile": 500}
    rgscale.preprocess(field[0], tmp_path / "s.zarr", **options)
    assert_same(rgscale.classify(tmp_path / "s.zarr", tmp_path / "d.fits", **options), catalogue)
    with Client(cluster, set_as_default=False) as client:
        assert_same(rgscale.classify(field[0], client=client, tile=500), catalogue)
        assert client.submit(abs, -1).result() == 1


def test_only_a_window_of_plans_is_ever_open():
    open_plans, most = set(), []

    def plan(number):
        open_plans.add(number)
        most.append(len(open_plans))
        assert (yield Step("", [lambda: number] * 2)) == [number] * 2
        yield Step("", [int])
        open_plans.remove(number)

    with start_runner(Resources(workers=2)) as runner:
        runner.drive(map(plan, range(500)))
    assert (len(most), open_plans) == (500, set())
    assert max(most) <= 2 * UNITS_A_WORKER + 1


@pytest.fixture(scope="module")
def many_fields(tmp_path_factory):
    """Enough for a local cluster."""
    folder = tmp_path_factory.mktemp("many")
    for n in range(200):
        write(folder / f"{n}.fits", sky((64, 64), [(30, 30, 50, 1 + n % 2)], n), CRVAL1=float(n))
    return folder, rgscale.classify(folder, workers=1)


def heed_ctrl_c():
    """A shell makes its background jobs, and so their children, ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def workers_of(process):
    workers = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):  # A helper process may come and go.
            workers += [child] * ("spawn_main" in " ".join(child.cmdline()))
    return workers


def test_kills_and_ctrl_c_lose_nothing_and_leave_nothing(many_fields, tmp_path):
    out = tmp_path / "c.parquet"
    # A script with no guard on its main part, which the workers must not run again.
    (tmp_path / "script.py").write_text(
        f"import rgscale\nrgscale.classify({str(many_fields[0])!r}, {str(out)!r}, workers=2)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    def finished():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.parts/*/part-0.npz")}

    run = psutil.Popen([sys.executable, tmp_path / "script.py"], env=environment)
    wait_for(lambda: workers_of(run))[0].kill()  # While it is starting.
    wait_for(finished)
    addresses = [c.laddr.ip for p in (run, *workers_of(run)) for c in p.net_connections()]
    assert set(addresses) == {"127.0.0.1"}
    workers_of(run)[0].kill()
    assert run.wait() == 0
    assert Table.read(out)["source_id"].tolist() == many_fields[1]["source_id"].tolist()
    for stop, send in ((signal.SIGINT, os.killpg), (signal.SIGKILL, os.kill)):
        for written in list(tmp_path.glob("c.*")):
            files.remove(written)
        line = [sys.executable, "-m", "rgscale", "classify", many_fields[0], "--out", out]
        run = psutil.Popen(
            [*line, "--workers", "2"],
            start_new_session=True,
            preexec_fn=heed_ctrl_c,
            stderr=subprocess.PIPE,
        )
        wait_for(lambda: len(finished()) > 10)
        children = run.children(True)
        send(run.pid, stop)
        assert b"Traceback" not in run.communicate()[1]
        wait_for(lambda: not [c for c in children if c.is_running() and c.status() != "zombie"])  # noqa: B023
        assert run.returncode and not out.exists()
    sealed = {p: t for p, t in finished().items() if p.parent.with_suffix(".json").exists()}
    assert_same(rgscale.classify(many_fields[0], out), many_fields[1])
    assert sealed and sealed.items() <= finished().items()


@pytest.mark.parametrize("name", ["c.fits", "s.zarr"])
@pytest.mark.parametrize("moved", [False, True])
def test_a_kill_while_publishing_is_mended_by_the_same_command(name, moved, tiled_sky, tmp_path):
    verb = rgscale.classify if name == "c.fits" else rgscale.preprocess
    first, second = sorted(tiled_sky.iterdir())[::8]
    verb(first, tmp_path / name)

    def die(source, target):
        files.move(source, target) if moved else files.remove(target)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace, "move", die)
        verb(second, tmp_path / name)
    assert set(verb(second, tmp_path / name)["file"].data.tolist()) == {str(first), str(second)}


def test_a_full_disk_ends_the_run_at_once(tiled_sky, tmp_path):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    rgscale.classify(tiled_sky)  # So that no kernel is left to cache.
    done = command("classify", tiled_sky, "--out", tmp_path / "c.fits", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("The disk is full")) == (1, 1)
    assert not (tmp_path / "c.fits").exists()


def test_two_runs_cannot_write_one_output(field, tmp_path):
    with exclusively(tmp_path / "c.fits.parts"):
        assert "Another run" in command("classify", field[0], "--out", tmp_path / "c.fits").stderr


def test_a_scheduler_that_is_gone_or_has_no_workers(field, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_session, "WORKERLESS_SECONDS", 1)
    monkeypatch.setattr(dask_session, "CONNECT_SECONDS", 1)
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        address = empty.scheduler_address
        with pytest.raises(RgscaleError, match="no workers"):
            rgscale.classify(field[0], scheduler=address)
        client = Client(address, set_as_default=False, timeout=1)
    with pytest.raises(RgscaleError, match="stopped answering"):
        rgscale.classify(field[0], client=client)
    client.close()
    with pytest.raises(RgscaleError, match="No Dask scheduler answers"):
        rgscale.classify(field[0], scheduler=address)


def test_a_worker_that_sees_other_files_says_so(tmp_path):
    job = Job(Settings(), 2048, False, parts=workspace.Parts(tmp_path, "key"))
    file = str(tmp_path / "elsewhere.fits")
    with pytest.raises(RgscaleError, match=r"cannot see .*manifest"):
        attempt(job, {file: "stamp"}, open_field, "key", file)
    job.parts.manifest.touch()
    with pytest.raises(RgscaleError, match=r"cannot see .*elsewhere"):
        attempt(job, {file: "stamp"}, open_field, "key", file)


def test_slurm_and_cgroup_limits(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "900")
    assert (limits.allowed_cores(), limits.allowed_bytes()) == (1, 900 << 20)
    texts = {"proc/self/cgroup": "0::/job/step", "sys/fs/cgroup/job/step/memory.max": "max"}
    for name, text in (texts | {"sys/fs/cgroup/job/memory.max": "1234\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(limits.cgroup_limits(tmp_path)) == [1234]
