"""The base of formats whose images can show patient data."""

from pathlib import Path

from ...utterance import Utterance
from .._format_base import RecordingFormat
from .._outputs import FileWriters
from .._timing import NO_CORRECTION, TimingCorrection
from ..aaa import Parameters, format_parameters, make_export_writers, write_ult
from ._source import ScreenSource


class AnonymizedScreenFormat(RecordingFormat[ScreenSource]):
    """A format whose copy is an AAA export of the fan alone, without the rest of the screen."""

    def get_main_file_name(self, utterance: Utterance) -> str:
        return f"{utterance.name}.ult"

    def make_correction_writers(
        self, utterance: Utterance, correction: TimingCorrection
    ) -> FileWriters:
        return self.make_full_copy_writers(utterance, correction)

    def make_full_copy_writers(
        self, utterance: Utterance, correction: TimingCorrection | None = None
    ) -> FileWriters:
        source = self.get_source(utterance)
        timing = correction or NO_CORRECTION

        def write_frames(target: Path) -> None:
            write_ult(target, timing.repeat_frames(source.iter_export_blocks(), source.fps))

        def write_parameters(target: Path) -> None:
            offset_ms = 1000 * float(correction.map_frame_times(0)) if correction else None
            fps = source.fps / timing.time_scale
            shape = source.get_export_shape()
            scale = _compute_samples_per_mm(source)
            parameters = Parameters(*shape, fps, offset_ms, source.sector, samples_per_mm=scale)
            target.write_bytes(format_parameters(parameters))

        return make_export_writers(utterance, timing, write_frames, write_parameters)


def _compute_samples_per_mm(source: ScreenSource) -> float:
    """Return the scale along the exported scanlines, or 0 if it is unknown."""
    if source.mm_per_pixel is None:
        return 0.0
    fan = source.locate_fan()
    _, sample_count = source.get_export_shape()
    return (sample_count - 1) / ((fan.far - fan.near) * source.mm_per_pixel)
