"""``ultrasync apply``: write the data set of a report."""

from argparse import Namespace

from ..progress import ProgressReporter
from ..report import MANIFEST, apply_report, summarise_manifest
from ._arguments import get_reading_options
from ._output import MAX_LISTED_RECORDINGS, print_errors, print_message


def run_apply(arguments: Namespace) -> bool:
    """Run the command, and return whether the report is complete and no recording failed."""
    with ProgressReporter("Writing", "recordings") as reporter:
        manifest = apply_report(
            arguments.report,
            arguments.output,
            progress=reporter.update,
            **get_reading_options(arguments),
        )
    failures = manifest[manifest["result"] == "failed"]
    listed = failures.head(MAX_LISTED_RECORDINGS)
    print_errors(
        f"{path}: {reason}" for path, reason in zip(listed["path"], listed["reason"], strict=True)
    )
    print_message(summarise_manifest(manifest))
    print_message(f"Manifest: {arguments.output / MANIFEST}")
    return failures.empty and manifest.attrs["is_complete"]
