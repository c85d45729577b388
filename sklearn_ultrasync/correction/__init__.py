"""Write the outputs of a report, such as corrected copies. Originals are never modified."""

from ._contents import OutputItem, StemOptions, choose_unique_stems, frame_times
from ._data_set import CopyPlan, check_free_space, find_omitted_files, plan_copy
from ._origins import Origin, compute_digest, find_root, make_origin, mirror_directories
from ._outputs import write_corrected, write_frame_times, write_speaking
from ._screening import split_wrong_offsets
from ._spec import OutputSpec, write_clip_textgrids, write_outputs
from ._writer import OutputWriter

__all__ = [
    "CopyPlan",
    "Origin",
    "OutputItem",
    "OutputSpec",
    "OutputWriter",
    "StemOptions",
    "check_free_space",
    "choose_unique_stems",
    "compute_digest",
    "find_omitted_files",
    "find_root",
    "frame_times",
    "make_origin",
    "mirror_directories",
    "plan_copy",
    "split_wrong_offsets",
    "write_clip_textgrids",
    "write_corrected",
    "write_frame_times",
    "write_outputs",
    "write_speaking",
]
