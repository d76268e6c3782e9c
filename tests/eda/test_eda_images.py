import numpy as np
import pytest

from affectline import eda
from affectline.eda.images import signal_images
from affectline.errors import BadInputError


def picture(signal, rate_hz):
    return signal_images(signal, signal, signal, rate_hz)[0]


def test_fifty_seconds_at_50_hz_are_only_scaled_and_folded_in_order():
    components = np.random.default_rng(0).normal(size=(3, 2500)) * [[1], [5], [0.1]]
    images = signal_images(*components, 50)
    assert images.dtype == np.float32
    for image, values in zip(images, components, strict=True):
        np.testing.assert_allclose(
            image, ((values - values.min()) / np.ptp(values)).reshape(50, 50), atol=1e-6
        )


def test_one_second_is_stretched_bilinearly():
    row = np.interp((np.arange(50) + 0.5) * 4 / 50 - 0.5, range(4), [0, 1, 0.25, 0.5])
    np.testing.assert_allclose(picture(np.array([0, 4, 1, 2]), 4), np.tile(row, (50, 1)), atol=1e-6)


def test_an_incomplete_last_second_is_left_out():
    signal = np.arange(12.0)
    np.testing.assert_array_equal(picture(np.r_[signal, 99, 99, 99], 4), picture(signal, 4))


@pytest.mark.parametrize("rate_hz", [51.2, 15.5, 100.3])
def test_rows_stay_one_second_long_at_a_fractional_rate(rate_hz):
    wave = np.sin(2 * np.pi * np.arange(round(50 * rate_hz)) / rate_hz)
    assert np.ptp(picture(wave, rate_hz), axis=0).max() < 0.02
    assert picture(wave[: int(rate_hz)], rate_hz).max() > 0.9


def test_no_second_of_a_long_signal_is_skipped():
    for second in range(500, 521):
        assert picture(np.repeat(np.arange(1000) == second, 4), 4).sum() == pytest.approx(50 / 20, rel=1e-3)


def test_a_component_that_is_only_solver_noise_is_black():
    line = np.linspace(-1.7, 1.7, 200)
    result = eda.decompose(line, 4)
    mixed, phasic, tonic = signal_images(line, result.phasic, result.tonic, 4)
    assert np.ptp(result.phasic) > 0
    assert not phasic.any()
    np.testing.assert_allclose(tonic, mixed, atol=1e-4)


def test_unusable_cuts_are_refused():
    with pytest.raises(BadInputError, match="needs 1 s"):
        picture(np.arange(3.0), 4)
    with pytest.raises(BadInputError, match="not finite"):
        picture(np.array([0, 1, np.nan, 2]), 4)
    with pytest.raises(ValueError, match="one length"):
        signal_images(np.ones(8), np.ones(8), np.ones(9), 4)
