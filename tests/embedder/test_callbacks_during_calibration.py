import torch
from skorch.callbacks import Checkpoint

from sklearn_ultrasync import OffsetPredictor
from tests.helpers import Narrow, make_quick_pipeline


def test_calibration_fits_run_no_callbacks(simulated, tmp_path):
    checkpoint = Checkpoint(monitor=None, f_optimizer=None, f_criterion=None, f_history=None)
    pipeline = make_quick_pipeline(embedder__module=Narrow, embedder__callbacks=[checkpoint])
    pipeline.set_params(embedder__callbacks__Checkpoint__dirname=str(tmp_path))
    embedder = OffsetPredictor(pipeline).fit(simulated[:4]).pipeline_[-1]
    torch.testing.assert_close(torch.load(tmp_path / "params.pt"), embedder.module_.state_dict())
