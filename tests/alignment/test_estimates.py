import json
import pickle

import numpy as np
import pytest

from sklearn_ultrasync.alignment import Estimate, ReasonCode
from tests.helpers import replace_signals

MESSAGE = "A rival offset at 800 ms also fits."


def test_json_round_trip_preserves_estimate(model, simulated):
    frames = np.delete(simulated[0].read_frames(), np.s_[200:250], axis=0)
    (estimate,) = model.iter_estimates([replace_signals(simulated[0], frames)])
    restored = Estimate.from_json(estimate.to_json())
    assert len(estimate.breaks) == 1
    assert restored.time_map == estimate.time_map
    assert restored.reason_code is estimate.reason_code
    assert restored.to_json() == estimate.to_json()


@pytest.mark.parametrize("serialisation", ["json", "pickle"])
def test_estimate_without_reason_code_is_migrated(serialisation):
    original = Estimate(100.0, 0.8, reason=MESSAGE)
    if serialisation == "json":
        fields = json.loads(original.to_json())
        del fields["reason_code"], fields["second_voice_z"]
        restored = Estimate.from_json(json.dumps(fields))
    else:
        del vars(original)["reason_code"], vars(original)["second_voice_z"]
        restored = pickle.loads(pickle.dumps(original))
    assert restored.reason == original.reason
    assert restored.reason_code is ReasonCode.UNSPECIFIED
    assert len(restored.second_voice_z) == 0
