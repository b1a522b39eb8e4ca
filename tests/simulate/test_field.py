import numpy as np
import pytest
from astropy.io import fits
from scipy.spatial import KDTree

import rgscale
from rgscale.simulate import field as painting
from rgscale.simulate.population import point_blobs
from rgscale.simulate.surveys import SURVEYS
from tests.sky import sky, write


def painted(survey, side, blobs=()):
    field = painting.Field(SURVEYS[survey], side, seed=0)
    return np.concatenate(list(field.strips(point_blobs(*np.reshape(blobs, (-1, 3)).T)))), field


@pytest.mark.parametrize("survey", SURVEYS)
def test_noise_varies_and_is_correlated_over_a_beam(survey):
    image, field = painted(survey, 1200)
    rms = field.rms(np.arange(1200), np.arange(1200)[:, None])
    unit, width = image / rms, field.survey.beam.major / field.survey.pixel
    assert rms.max() > 1.3 * rms.min()
    assert unit.std() == pytest.approx(1, abs=0.02)
    assert np.mean(unit[2:] * unit[:-2]) == pytest.approx(0.5 ** (4 / width) ** 2, abs=0.02)


def test_strips_leave_no_seams(monkeypatch):
    blobs = [(100.0, 50.0, 3.0)]
    whole, _ = painted("first", 200, blobs)
    monkeypatch.setattr(painting, "STRIP_PIXELS", 200 * 7)
    np.testing.assert_allclose(painted("first", 200, blobs)[0], whole, atol=1e-7)


@pytest.mark.parametrize("survey", SURVEYS)
def test_bright_sources_have_sidelobes(survey):
    image, field = painted(survey, 300, [(150.0, 150.0, 1.0)])
    assert image.min() < -20 * field.survey.noise


@pytest.mark.parametrize(("survey", "density"), [("first", 100), ("askap", 700)])
def test_counts_classes_and_truth(survey, density, tmp_path):
    truth = rgscale.simulate(tmp_path / "f.fits", survey=survey, size=4000, seed=2)
    area = (4000 * fits.getval(tmp_path / "f.fits", "CDELT2")) ** 2
    assert np.sum(truth["total_flux"] > 5 * truth["rms"]) / area == pytest.approx(density, rel=0.2)
    assert set(truth["label"]) == {"Compact", "FRI", "FRII", "Bent"}
    found = rgscale.classify(tmp_path / "f.fits")
    points = truth[(truth["label"] == "Compact") & (truth["total_flux"] > 20 * truth["rms"])]
    distance, row = KDTree(np.c_[found["ra"], found["dec"]]).query(
        np.c_[points["ra"], points["dec"]]
    )
    assert np.median(distance) * 3600 < 0.5
    assert np.median(found["total_flux"][row] / points["total_flux"]) == pytest.approx(1, abs=0.02)


def test_sources_go_into_a_copy_of_a_field_with_its_beam_and_noise(tmp_path):
    image = 1000 * sky((900, 1000))
    image[:, :200], image[:100] = np.nan, 0
    field = write(tmp_path / "real.fits", image, BUNIT="mJy/beam", BMAJ=0.002, BPA=30.0)
    truth = rgscale.simulate(tmp_path / "with.fits", into=field, seed=1)
    np.testing.assert_array_equal(fits.getdata(field), image)
    assert not fits.getdata(tmp_path / "with.fits")[:100].any()
    assert (truth["x"].min() > 199, truth["y"].min() > 99) == (True, True)
    rows = rgscale.classify(tmp_path / "with.fits", catalogue=tmp_path / "with.truth.csv")
    points = rows[(truth["label"] == "Compact") & (truth["total_flux"] > 15 * truth["rms"])]
    assert len(points) > 10
    assert np.median(points["total_flux"] / points["input_total_flux"]) == pytest.approx(
        1, abs=0.03
    )
    assert np.mean(points["flags"] & rgscale.Flag.UNRESOLVED > 0) > 0.8
