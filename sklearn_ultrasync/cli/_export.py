"""``ultrasync export``: write the tables for analysis of a report."""

from argparse import Namespace

from ..export import export_tokens
from ._arguments import get_reading_options
from ._output import MAX_LISTED_RECORDINGS, print_errors, print_message


def run_export(arguments: Namespace) -> bool:
    """Run the command, and return whether everything was read and written."""
    summary = export_tokens(
        arguments.report,
        arguments.output,
        tier=arguments.tier,
        labels=arguments.labels,
        images=arguments.images,
        video=arguments.video,
        points=arguments.points,
        progress=True,
        **get_reading_options(arguments),
    )
    print_errors(_truncate_messages(summary.errors))
    for note in _truncate_messages(summary.notes):
        print_message(note)
    print_message(
        f"Recordings: {summary.recording_count}. Tokens: {summary.token_count}. "
        f"Points: {summary.point_count}. Videos: {summary.video_count}."
    )
    for path in summary.files:
        print_message(f"Wrote {arguments.output / path.name}")
    return not summary.errors


def _truncate_messages(messages: list[str]) -> list[str]:
    hidden_count = len(messages) - MAX_LISTED_RECORDINGS
    if hidden_count <= 0:
        return messages
    return [*messages[:MAX_LISTED_RECORDINGS], f"{hidden_count} more are not shown."]
