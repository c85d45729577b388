"""Drive the review page, and read what it has saved."""

import numpy as np
from playwright.sync_api import expect

from sklearn_ultrasync.alignment import Break, TimeMap
from sklearn_ultrasync.audit import get_resolved_time_map
from sklearn_ultrasync.report import read_report
from tests.report.helpers import save_in_excel


def wait_for_recording(page, other_than=None):
    """Wait until a recording is displayed and can be accepted, and return its index."""
    selector = f"#recording[data-ready]:not([data-ready='{other_than}']):has(#accept:enabled)"
    return int(page.wait_for_selector(selector).get_attribute("data-ready"))


def wait_for_match(page):
    page.wait_for_selector("#timeline[data-match=loaded]")


def get_playing_time_map(page):
    """Return the time map that plays after all pending edits."""
    fields = page.evaluate(
        "recordingView.editor.pendingCommands.then(() => recordingView.editor.timeMap.toJSON())"
    )
    breaks = tuple(Break(*values) for values in fields["breaks"])
    return TimeMap(fields["offset_ms"], fields["drift"], breaks)


def get_timeline_point(page, audio_time_s):
    """Return the viewport coordinates of an audio time in the timeline."""
    bounds = page.evaluate("recordingView.recording.getPlayableRange(recordingView.editor.timeMap)")
    box = page.locator("#timeline").bounding_box()
    fraction = np.interp(audio_time_s, [bounds["start"], bounds["end"]], [0, 1])
    return box["x"] + fraction * box["width"], box["y"] + box["height"] / 2


def read_saved_decisions(page, report_path):
    expect(page.locator("#save-status")).to_contain_text("Saved")
    return list(read_report(report_path).sort_values("path")["decision"])


def read_saved_time_map(page, report_path, index=0, fps=50):
    expect(page.locator("#save-status")).to_contain_text("Saved")
    return get_resolved_time_map(read_report(report_path).sort_values("path").iloc[index], fps)


def type_decisions(report_path, decisions_by_index):
    """Save the report in a spreadsheet, with decisions typed into some rows."""

    def edit_rows(rows):
        sorted_rows = sorted(rows, key=lambda row: row["path"])
        for index, decision in decisions_by_index.items():
            sorted_rows[index]["decision"] = decision
        return rows

    save_in_excel(report_path, edit_rows)
