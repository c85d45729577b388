"""Read a report's decisions, and simulate a spreadsheet that saves it."""

import csv
import io

from sklearn_ultrasync.report import read_report


def read_decisions(report):
    return list(read_report(report)["decision"])


def save_in_excel(report, edit=lambda rows: rows, separator=";", encoding="cp1252"):
    """Reverse the rows, round numbers, convert 007 to 7, and replace unencodable characters."""

    def convert_cell(text):
        try:
            return f"{float(text):.10g}".replace(".", "," if separator == ";" else ".")
        except ValueError:
            return text

    rows = edit(list(csv.DictReader(io.StringIO(report.read_text(encoding="utf-8-sig")))))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows(
        [rows[0], *([convert_cell(each) for each in row.values()] for row in rows[::-1])]
    )
    report.write_bytes(text.getvalue().encode(encoding, "replace"))
