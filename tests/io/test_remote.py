"""Against SeaweedFS, a real S3 server, on loopback."""

import gzip
import os
import socket
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest
import s3fs
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from rgscale import RgscaleError
from rgscale.core.places import locate, stamp
from rgscale.core.region import Region
from rgscale.io import pixels
from rgscale.io.fits_image import open_fits
from rgscale.pipelines import lock
from tests.sky import assert_same, command, free_ports

MOVED = ["file", "source_id"]


@pytest.fixture(scope="module")
def bucket(program, field, tmp_path_factory):
    parts = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports, folder = (
        dict(zip(parts, free_ports(len(parts)), strict=True)),
        tmp_path_factory.mktemp("s3"),
    )
    line = [
        program("weed"),
        "server",
        "-s3",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]
    line += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-master.telemetry=false"]
    line += [
        "-s3.port.iceberg=0",
        "-master.peers=none",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", "127.0.0.1")
        with subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                fs = s3fs.S3FileSystem(skip_instance_cache=True)
                for _ in range(200):
                    with suppress(Exception):
                        socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                        fs.makedirs("sky", exist_ok=True)
                        fs.put_file(str(field[0]), "sky/fields/field.fits")
                        break
                    time.sleep(0.3)
                yield "s3://sky"
            finally:
                server.kill()


@given(
    corner=st.tuples(*[st.integers(-50, 1550)] * 2),
    side=st.integers(1, 900),
    step=st.integers(1, 4),
)
def test_byte_ranges_give_the_files_pixels(bucket, field, corner, side, step):
    region = Region(corner[0], corner[0] + side, corner[1], corner[1] + side)
    local, remote = (
        open_fits(locate(at)).pixels for at in (field[0], f"{bucket}/fields/field.fits")
    )
    np.testing.assert_array_equal(remote.read(region, step), local.read(region, step))
    x, y = np.linspace(corner, (side, side), 9).T
    np.testing.assert_array_equal(remote.sample(x, y), local.sample(x, y))


def test_a_small_region_fetches_one_strip(bucket):
    pixels._fetch.cache_clear()
    open_fits(locate(f"{bucket}/fields/field.fits")).pixels.read(Region(10, 20, 10, 20))
    assert pixels._fetch.cache_info().misses == 1


def test_inputs_stores_and_catalogues_may_be_remote(bucket, field, catalogue, tmp_path):
    assert_same(rgscale.classify(f"{bucket}/fields", tile=700), catalogue, ["file"])
    locate(f"{bucket}/packed.fits.gz").write_bytes(gzip.compress(field[0].read_bytes(), 1))
    assert_same(rgscale.classify(f"{bucket}/packed.fits.gz"), catalogue, MOVED)
    sources = rgscale.preprocess(f"{bucket}/fields/", f"{bucket}/out/s.zarr")
    assert sources.sizes["source"] == len(catalogue)
    assert_same(
        rgscale.classify(f"{bucket}/out/s.zarr", f"{bucket}/out/c.ecsv"), catalogue, ["file"]
    )
    written = locate(f"{bucket}/out/c.ecsv").read_text()
    assert Table.read(written, format="ascii.ecsv")["name"].tolist() == catalogue["name"].tolist()
    page = rgscale.report(f"{bucket}/out/s.zarr", tmp_path / "p.html").read_text()
    assert "field.fits" in page


def test_a_lease_keeps_others_out_until_its_holder_dies(bucket, monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2)
    folder = locate(f"{bucket}/held.parts")
    with lock.exclusively(folder):
        for _ in range(3):  # Each look meets a renewal, since the holder never rests.
            with pytest.raises(RgscaleError, match="Another run"):
                lock.exclusively(folder).__enter__()
    (folder / lock.LOCK).write_text("left by a killed run")
    stale = stamp(folder / lock.LOCK)
    with lock.exclusively(folder):
        assert stamp(folder / lock.LOCK) not in (stale, "")


def test_a_missing_object_or_server_is_named(bucket, tmp_path):
    with pytest.raises(RgscaleError, match=r"gone\.fits: No such"):
        rgscale.classify(f"{bucket}/gone.fits")
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{unanswering.getsockname()[1]}"}
        done = command(
            "classify", f"{bucket}/fields", "--out", tmp_path / "c.fits", env=os.environ | endpoint
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "endpoint" in done.stderr
