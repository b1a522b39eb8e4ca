"""In a real browser."""

import json
import re
from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import rgscale
from rgscale import RgscaleError
from rgscale.pipelines.gallery import choose
from tests.sky import sky, write


@pytest.fixture(scope="module")
def visit(program):
    """Opens a page offline, and fails if it has an error or asks for anything."""

    @contextmanager
    def opened(path):
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=program("chromium"))
            page, faults = browser.new_context(offline=True).new_page(), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda asked: asked.url.startswith("http") and faults.append(asked))
            page.goto(path.as_uri())
            yield page
            assert not faults

    return opened


def data_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.read_text())[1])


def test_the_gallery_filters_sorts_and_gives_labels_to_train_on(visit, field, catalogue, tmp_path):
    rgscale.classify(field[0], tmp_path / "c.fits")
    with visit(rgscale.report(tmp_path / "c.fits", tmp_path / "p.html")) as page:
        names = page.locator(".card .name")
        by_flux = catalogue[np.argsort(-catalogue["total_flux"])]
        assert names.all_inner_texts()[:5] == by_flux["name"][:5].tolist()
        assert page.locator("#overview circle").count() == len(catalogue)
        resolved = page.locator(".card", has_not_text="UNRESOLVED").first
        for drawn in ("image", ".mask", ".axis", ".beam", ".scale"):
            assert resolved.locator(drawn).count() == 1
        page.select_option("#sort", "novelty")
        assert names.first.inner_text() == catalogue["name"][np.nanargmax(catalogue["novelty"])]
        page.select_option("#class", "Compact")
        page.fill("#least-flux", "5")
        wanted = (catalogue["label"] == "Compact") & (catalogue["total_flux"].value >= 0.005)
        assert set(names.all_inner_texts()) == set(catalogue["name"][wanted])
        page.locator(".card select").first.select_option("Bent")
        page.locator(".card input").nth(1).check()
        expected = dict(zip(names.all_inner_texts(), ["Bent", "Compact"], strict=False))
        page.reload()
        with page.expect_download() as started:
            page.click("#download")
        started.value.save_as(tmp_path / "mine.csv")
    sources = rgscale.preprocess(field[0], tmp_path / "s.zarr", labels=tmp_path / "mine.csv")
    pairs = zip(sources["name"].values, sources["label"].values, strict=True)
    assert {name: label for name, label in pairs if label} == expected


def test_a_stores_page_and_users_text(visit, tmp_path):
    hostile = "<img src=x onerror=console.log(1)>"
    for label in (hostile, "Other"):
        write(tmp_path / "d" / label / "<script>.fits", sky((99, 99), [(49, 49, 50, 2)]))
    rgscale.preprocess(tmp_path / "d", tmp_path / f"{hostile}.zarr", cutouts=True)
    with visit(rgscale.report(tmp_path / f"{hostile}.zarr", tmp_path / "p.html")) as page:
        assert hostile in page.inner_text("h1") and hostile in page.inner_text("#counts")
        assert (page.locator("img").count(), page.locator(".card .mask").count()) == (0, 2)


@pytest.mark.parametrize("suffix", [".csv", ".xml", ".ecsv", ".parquet"])
def test_the_drawing_lies_along_the_source(suffix, tmp_path):
    image = write(tmp_path / "a.fits", sky((300, 300), [(140, 140, 60, 2), (160, 160, 50, 2)]))
    rgscale.classify(image, tmp_path / f"c{suffix}")
    (source,) = data_of(rgscale.report(tmp_path / f"c{suffix}", tmp_path / "p.html"))["sources"]
    drawing = source["drawing"]
    assert drawing["axis"] % 180 == pytest.approx(135, abs=2)  # Up and to the right.
    assert drawing["beam"][:2] == [1.5, 1.5]
    assert drawing["bar"] == [pytest.approx(30 / 1.8, abs=0.01), "30\N{DOUBLE PRIME}"]
    x, y = np.array(re.findall(r"M(\d+) (\d+)", drawing["outline"]), int).T
    assert np.corrcoef(x, y)[0, 1] < -0.7


def test_a_lost_image_or_a_foreign_table(tmp_path, caplog):
    image = write(tmp_path / "a.fits", sky((99, 99), [(49, 49, 50)]))
    rgscale.classify(image, tmp_path / "c.csv")
    image.unlink()
    (source,) = data_of(rgscale.report(tmp_path / "c.csv", tmp_path / "p.html"))["sources"]
    assert source["drawing"] is None and "a.fits" in caplog.text
    with pytest.raises(RgscaleError, match="--overwrite"):
        rgscale.report(tmp_path / "c.csv", tmp_path / "p.html")
    with pytest.raises(RgscaleError, match="`rgscale classify` writes"):
        rgscale.report(tmp_path / "c.fields.csv", tmp_path / "q.html")


def test_a_long_catalogue_keeps_the_extremes_of_each_class():
    rng, size = np.random.default_rng(0), 5000
    numbers = {
        name: rng.random(3 * size) for name in ("x", "y", "total_flux", "rms", "novelty", "p_fri")
    }
    rows = numbers | {"label": rng.choice(["FRI", "Compact"], 3 * size, p=[0.01, 0.99])}
    rows |= {
        "source_id": np.arange(3 * size),
        "file": np.full(3 * size, "a"),
        "pictured": rows["x"] >= 0,
    }
    gallery = choose(({n: v[at::3] for n, v in rows.items()} for at in range(3)), 40)
    assert (len(gallery.rows["x"]), gallery.counts.total()) == (40, 3 * size)
    for name in ("total_flux", "novelty"):
        assert rows[name][rows["label"] == "FRI"].max() in gallery.rows[name]
