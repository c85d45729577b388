"""A recording as a fan video, a WAV and a TextGrid, all on the clock of that WAV.

That is the clock of the labels and the tables, except for a clip in a recorder's audio, whose WAV
starts at ``Timeline.audio_start_s``.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ..io import (
    INTERVAL_TIER,
    FileWriters,
    Tier,
    encode_mp4,
    format_frame_textgrid,
    get_recorder,
    write_wav,
)
from ..report import LabelFile, Timeline, Transcription
from ..sources import fit_length
from ..speech import extract_speech_signal
from ._frames import draw_fan, iter_stored_frames

#: The display time of a frame that has no audio.
_MIN_FRAME_DURATION_S = 1e-4
_FRAME_TIER_NAME = "frames"


def make_media_files(timeline: Timeline, stem: str) -> FileWriters:
    """Return writers of the video and the WAV."""
    utterance, _ = timeline.crop_audio()
    samples, sample_rate = utterance.audio.read()
    speech = extract_speech_signal(timeline.path, samples, sample_rate, round(sample_rate))
    sample_count = max(len(speech), int(np.ceil(_get_video_duration(timeline) * sample_rate)))
    padded = fit_length(speech[:, None], sample_count)
    return {
        f"{stem}.mp4": partial(_write_video, timeline, padded, sample_rate),
        f"{stem}.wav": partial(write_wav, samples=padded, sample_rate=sample_rate),
    }


def _get_video_duration(timeline: Timeline) -> float:
    return float(get_presentation_times(timeline)[-1]) + timeline.period_s


def get_presentation_times(timeline: Timeline) -> np.ndarray:
    """Return the strictly increasing time of each stored frame in the video.

    Trackers count frames, so those from before the audio or from a gap in it are included. They
    directly follow their predecessor and last almost no time, which moves no other frame by more
    than their total duration.
    """
    times_s = timeline.frame_times_s - timeline.audio_start_s
    min_times_s = _MIN_FRAME_DURATION_S * np.arange(len(times_s))
    delays_s = np.fmax(times_s - min_times_s, 0)  # fmax converts NaN to 0
    return min_times_s + np.maximum.accumulate(delays_s)


def _write_video(timeline: Timeline, samples: np.ndarray, sample_rate: float, path: Path) -> None:
    source = timeline.utterance.ultrasound
    images = map(partial(draw_fan, sector=source.sector), iter_stored_frames(source))
    first_image = next(images)
    height, width = first_image.shape
    encode_mp4(
        path,
        chain([first_image], images),
        (height, width),
        1 / timeline.period_s,
        samples,
        sample_rate,
        times_s=get_presentation_times(timeline),
    )


def format_textgrid(
    timeline: Timeline, files: Sequence[LabelFile], transcription: Transcription
) -> bytes:
    """Return the tiers of the label files or of the aligner, followed by the frame tier."""
    start_s = timeline.audio_start_s
    shifted_tiers = [(tier, file.start_s - start_s) for file in files for tier in file.tiers]
    if transcription.is_model_labelled:
        aligned = {"words": transcription.words, "phones": transcription.intervals}
        for name, intervals in aligned.items():
            tier = Tier(INTERVAL_TIER, f"{name} (model-labelled)", 0, 0, list(intervals))
            shifted_tiers.append((tier, -start_s))
    times_s = timeline.frame_times_s - start_s
    duration_s = max(timeline.audio_duration_s, _get_video_duration(timeline))
    if get_recorder(timeline.utterance) is None:  # its own labels are kept even past its audio
        duration_s = max([duration_s, *(tier.end for tier, _ in shifted_tiers)])
    return format_frame_textgrid([times_s], duration_s, _merge_tiers(shifted_tiers))


def _merge_tiers(shifted_tiers: Sequence[tuple[Tier, float]]) -> list[Tier]:
    """Shift each tier, and join those of one name. An earlier frame tier is dropped."""
    merged: dict[tuple[str, str], Tier] = {}
    for tier, shift_s in shifted_tiers:
        if tier.kind == INTERVAL_TIER or tier.name != _FRAME_TIER_NAME:
            entries = merged.setdefault((tier.kind, tier.name), tier._replace(entries=[])).entries
            entries += [
                (*(time_s + shift_s for time_s in times_s), label)
                for *times_s, label in tier.entries
            ]
    return list(merged.values())
