import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgscale
from benchmarks.point_sources import score_points, write_points
from rgscale import Flag
from rgscale.core.beam import FIRST_BEAM, north_up
from rgscale.core.region import Region, tiles
from rgscale.core.settings import Settings
from rgscale.finding.fragments import Finder
from rgscale.finding.sources import find_sources
from rgscale.io.pixels import Pixels
from rgscale.pipelines.simulate import write_field
from rgscale.simulate.field import Field
from rgscale.simulate.population import point_blobs
from rgscale.simulate.surveys import SURVEYS
from tests.sky import RMS, sky, write


def finder(image, **settings):
    beam = FIRST_BEAM.in_pixels(north_up(1.8))
    return Finder(Pixels(image, image.shape), beam, Settings(**settings))


def found(image, tile=4096, **settings):
    search = finder(image, **settings)
    return find_sources(search, [search.fragments(at) for at in tiles(image.shape, tile)]).table


def noise_map(image):
    search, whole = finder(image), Region.whole(image.shape)
    return search.noise(search.surroundings(whole)[0], whole)[1]


@given(st.integers(16, 150), st.integers(0, 99), st.sampled_from(["zero", "local"]))
def test_any_tiling_gives_the_same_bits(tile, seed, background):
    rng = np.random.default_rng(seed)
    blobs = [(*rng.uniform(0, 160, 2), rng.uniform(4, 60), rng.uniform(1, 4)) for _ in range(6)]
    image = sky((170, 161), [*blobs, (tile - 0.5, tile - 0.5, 40, 2)], seed)
    image[:20, 100:], image[150:, :30] = 0, np.nan
    whole, tiled = (found(image, side, background=background, noise_box=10) for side in (999, tile))
    assert len(whole["x"])
    for name, values in whole.items():
        np.testing.assert_array_equal(tiled[name], values, err_msg=name)


def test_noise_follows_a_gradient_and_ignores_sources_and_padding():
    truth = np.linspace(1, 2, 900, dtype="f4") * np.ones((900, 1), "f4")
    image = sky((900, 900), [(450, 450, 300, 8), (200, 600, 900)]) * truth
    image[:130], image[:, :50] = 0, np.nan
    ratio = (noise_map(image) / (RMS * truth))[130:, 50:]
    assert np.median(ratio) == pytest.approx(1, abs=0.02)
    assert abs(ratio - 1).max() < 0.12


def test_lone_zeros_are_data():
    image = np.round(sky((300, 300)) / RMS * 5) * RMS / 5
    assert np.mean(image == 0) > 0.06
    assert np.median(noise_map(image)) == pytest.approx(RMS, rel=0.04)


@pytest.mark.parametrize("width", [1, 3])
def test_a_faint_sources_flux_is_not_cut_short(width):
    places = [(x, y) for x in range(50, 900, 100) for y in range(50, 900, 100)]
    table = found(sky((900, 900), [(x, y, 8, width) for x, y in places]))
    assert np.median(table["total_flux"]) == pytest.approx(8 * RMS * width**2, rel=0.08)
    assert np.mean(table["flags"] & Flag.UNRESOLVED > 0) == pytest.approx(int(width == 1), abs=0.03)


def test_a_local_background_is_taken_off():
    image = sky((300, 300), [(150, 150, 50)]) + 4 * RMS
    table = found(image, background="local")
    assert table["total_flux"].tolist() == pytest.approx([50 * RMS], rel=0.06)


def test_lobes_join_with_their_size_and_angle(tmp_path):
    lobes = [(135, 165, 50, 2), (165, 135, 50, 2)]  # The first lies to the north-east.
    (row,) = rgscale.classify(write(tmp_path / "a.fits", sky((300, 300), lobes)))
    assert row["n_components"] == 2
    assert (row["x"], row["y"]) == pytest.approx((150, 150), abs=0.5)
    assert row["angle"] == pytest.approx(45, abs=2)
    assert row["size"] == pytest.approx(1.8 * (42.4 + 12.1), rel=0.05)
    assert row["total_flux"] == pytest.approx(400 * RMS, rel=0.05)


def test_a_close_pair_in_a_sparse_field_is_one_source():
    table = found(sky((600, 600), [(300, 300, 50), (305, 300, 40), (100, 100, 30), (109, 100, 30)]))
    assert table["n_components"].tolist() == [2, 1]


def test_emission_at_a_border_or_by_a_gap_is_flagged():
    image = sky((200, 200), [(0, 100, 50), (100, 100, 50), (150, 40, 50)])
    image[:40, 120:] = np.nan
    table = found(image)
    assert (table["flags"][np.argsort(table["x"])] & Flag.EDGE > 0).tolist() == [True, False, True]


def test_point_sources_at_random_places(tmp_path):
    truth = write_points(tmp_path / "points.fits", "first", 4096, seed=5, apart=0)
    scores = score_points(tmp_path / "points.fits", truth)
    assert scores["complete above 7 sigma"] >= 0.995
    assert scores["reliable"] >= 0.995
    assert scores["median flux ratio above 20 sigma"] == pytest.approx(1, abs=0.03)
    assert scores["labelled Compact"] >= 0.98


def test_a_core_and_far_lobes_are_one_source_and_a_stranger_is_not():
    lobes = [(x, 300, 60, 2.5) for x in (262, 270, 330, 338)]
    table = found(sky((600, 600), [*lobes, (300, 300, 12), (300, 420, 12)]))
    assert table["n_components"].tolist() == [3, 1]
    assert 0 < table["p_chance"][0] < 0.5
    assert table["p_chance"][1] == 0


def test_points_in_a_crowded_field_stay_apart(tmp_path):
    truth = rgscale.simulate(tmp_path / "f.fits", survey="askap", size=2500, seed=8)
    table = rgscale.classify(tmp_path / "f.fits")
    assert np.sum(table["n_components"] > 1) <= 1.5 * np.sum(truth["label"] != "Compact")


def test_sidelobes_are_flagged_unjoined_and_unclassed(tmp_path):
    x, y, flux = np.array([[200.0, 240], [200, 215], [1, 0.003]])
    write_field(tmp_path / "f.fits", Field(SURVEYS["first"], 400, 0), point_blobs(x, y, flux))
    table = rgscale.classify(tmp_path / "f.fits")
    sidelobe = table["flags"] & Flag.SIDELOBE > 0
    assert sidelobe.sum() > 20
    assert set(table["label"][sidelobe]) == {""}
    real = table[~sidelobe & (table["peak_flux"] > 0.002)]
    assert real["total_flux"].tolist() == pytest.approx(flux, rel=0.15)
    assert real["label"].tolist() == ["Compact"] * 2


def test_shapes_measure_what_they_say():
    along = np.linspace(-30, 30, 31)
    arc = found(sky((300, 300), [(150 + u, 150 + u * u / 60, 30) for u in along]))
    assert arc["bending_angle"][0] == pytest.approx(2 * np.degrees(np.arctan(0.5)), rel=0.2)
    jet = [(150 + u, 150, 10) for u in along]
    edged = found(sky((300, 300), [*jet, (120, 150, 300), (180, 150, 100)]))
    cored = found(sky((300, 300), [*jet, (150, 150, 300)]))
    assert edged["bending_angle"][0] < 3
    assert (cored["hotspot_ratio"][0], edged["hotspot_ratio"][0]) == pytest.approx(
        (0, 0.9), abs=0.07
    )
    assert edged["lobe_flux_ratio"][0] == pytest.approx(455 / 255, rel=0.07)


def test_a_field_reports_its_area_noise_and_negatives(tmp_path):
    image = sky((400, 500), [(50, 50, 30), (300, 200, -9), (350, 100, -20)], seed=1)
    image[:, 400:] = np.nan
    for tile in (2048, 75):
        (report,) = rgscale.classify(write(tmp_path / "a.fits", image), tile=tile).fields
        assert (report["n_islands"], report["n_negative"]) == (1, 2)
        assert report["area"] == pytest.approx(0.2**2)
        assert report["rms"] == pytest.approx(RMS, rel=0.03)


def test_a_giant_in_a_small_real_image_is_one_frii(data):
    (row,) = rgscale.classify(data / "real-files/first-beam-in-history.fits")
    assert (row["label"], row["n_components"]) == ("FRII", 4)
