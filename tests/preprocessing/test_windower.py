import numpy as np
import pytest

from sklearn_ultrasync import MFCCWindower, UltrasoundDecimator, Utterance


def test_fractional_hop_does_not_accumulate_drift():
    impulse = np.zeros(22050 * 120)
    impulse[22050 * 119] = 1
    X = [Utterance.from_arrays(np.zeros((9, 9, 9), np.uint8), 121.5, impulse, 22050)]
    (features,) = MFCCWindower().transform(UltrasoundDecimator().transform(X))
    mfccs, rate = features.audio()
    assert mfccs[:, 0].argmax() / rate == pytest.approx(119 - 0.01, abs=0.011)


def test_missing_decimator_raises_type_error(simulated):
    with pytest.raises(TypeError, match="UltrasoundDecimator before the MFCCWindower"):
        MFCCWindower().transform(simulated[:1])
