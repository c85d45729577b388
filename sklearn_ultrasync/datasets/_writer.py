"""Write utterances as an AAA export."""

from collections.abc import Iterable
from pathlib import Path

import soundfile

from ..io import Parameters, format_parameters, format_prompt, write_atomically
from ..utterance import Utterance
from ._loader import PathLike


def write_utterances(X: Iterable[Utterance], folder: PathLike) -> list[Path]:
    """Write each utterance as ``folder/speaker/session/name.{ult,param,wav,txt}``.

    Parameters
    ----------
    X : iterable of Utterance
        The recordings. One without a name is named by its index.
    folder : path-like
        The output directory.

    Returns
    -------
    list of pathlib.Path
        The ``.ult`` file of each utterance.

    Raises
    ------
    FileExistsError
        If a file exists with different contents. An existing file is never replaced.
    """
    paths = []
    for index, utterance in enumerate(X):
        name = utterance.name or f"{index:04d}"
        stem = Path(folder, utterance.speaker, utterance.session, name)
        _write_utterance(utterance, stem)
        paths.append(Path(f"{stem}.ult"))
    return paths


def _write_utterance(utterance: Utterance, stem: Path) -> None:
    with write_atomically(f"{stem}.ult", overwrite=False) as path, path.open("wb") as file:
        for block in utterance.ultrasound.iter_blocks():
            file.write(block.tobytes())

    _, scanline_count, sample_count = block.shape
    sector = utterance.ultrasound.sector
    parameters = Parameters(
        scanline_count, sample_count, utterance.fps, utterance.offset_ms, sector
    )
    with write_atomically(f"{stem}.param", overwrite=False) as path:
        path.write_bytes(format_parameters(parameters))

    samples, sample_rate = utterance.audio.read()
    with write_atomically(f"{stem}.wav", overwrite=False) as path:
        soundfile.write(path, samples, round(sample_rate), "PCM_16", format="WAV")

    with write_atomically(f"{stem}.txt", overwrite=False) as path:
        path.write_bytes(format_prompt(utterance.prompt))
