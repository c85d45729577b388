"""Inputs that several test modules of io share."""

from functools import cache

import av
import numpy as np
import soundfile

from tests.helpers import (
    make_video_utterance,
    render_screens,
)

ENCODERS = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "spaces": lambda text: text.replace("=", " = ").replace("\n", " \n").encode(),
    "order": lambda text: "\n".join(reversed(text.splitlines())).encode(),
    "case": lambda text: text.lower().encode(),
    "unknown keys": lambda text: f"Gerät=Écho\nOldFramesPerSec=1\n{text}".encode("cp1252"),
    "whole floats": lambda text: text.replace("=63", "=63.0").encode(),
    "commas": lambda text: text.replace(".", ",").encode(),
}


def edit_parameters(export, old, new):
    path = export.with_suffix(".param")
    assert old in path.read_text(encoding="utf-8")
    path.write_text(path.read_text(encoding="utf-8").replace(old, new))


@cache
def make_capture(offset_ms=400, fps=50, background=0, clutter=False):
    """Return the screens and the audio of a clip. They are shared, so do not modify them."""
    clip = make_video_utterance(offset_ms, fps=fps)
    return render_screens(clip, background, clutter), clip.read_audio()


@cache
def make_loop():
    """The screens of a clip at 25 fps with a name in the margin, their times, and the audio."""
    clip = make_video_utterance(fps=25)
    images = render_screens(clip, clutter=True)[:, :, :230].copy()
    images[:, :, 218:] = 0
    return images, np.arange(len(images)) / 25, clip.read_audio()


def write_audio(path, samples):
    """Write mono audio at 22.05 kHz in the format of the suffix."""
    if path.suffix != ".m4a":
        soundfile.write(path, samples, 22050)
        return path
    with av.open(str(path), "w") as file:
        stream = file.add_stream("aac", rate=22050, layout="mono", options={"aac_coder": "fast"})
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = 22050
        frame.pts = 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path
