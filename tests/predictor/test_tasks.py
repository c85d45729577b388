"""An exception in one recording becomes its estimate, unless it would recur for any recording."""

from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from sklearn_ultrasync.exceptions import UsageError
from sklearn_ultrasync.sources import AudioSource, UltrasoundSource


@dataclass(frozen=True)
class FailingSource(UltrasoundSource, AudioSource):
    error: Exception

    def raise_error(self):
        raise self.error

    fps = duration = property(raise_error)
    iter_blocks = read = get_identity = raise_error


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("signal", ["ultrasound", "audio"])
def test_unexpected_exception_becomes_an_error_estimate(model, simulated, signal, n_jobs):
    source = FailingSource(IndexError("no such plane"))
    failing = replace(simulated[0], path=Path("clip.mkv"), **{signal: source})
    failed, valid = model.set_params(n_jobs=n_jobs).iter_estimates([failing, simulated[0]])
    assert failed.status == "error"
    assert "clip.mkv" in failed.reason
    assert "IndexError: no such plane" in failed.reason
    assert valid.offset_ms == pytest.approx(simulated[0].offset_ms, abs=25)


@pytest.mark.parametrize(
    "error",
    [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory"), UsageError("x")],
)
def test_error_that_is_independent_of_the_recording_propagates(model, simulated, error):
    with pytest.raises(type(error)):
        model.predict([replace(simulated[0], audio=FailingSource(error))])
