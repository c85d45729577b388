"""ELAN files: their tiers, and copies without personal data."""

from xml.etree import ElementTree

import pytest

from sklearn_ultrasync import RecordingError
from sklearn_ultrasync.io import read_labels
from sklearn_ultrasync.io._labels import format_label_copy
from tests.io.helpers import ENCODERS

ELAN_TEXT = """<?xml version="1.0" encoding="UTF-8"?>
<ANNOTATION_DOCUMENT AUTHOR="Dr Secret" DATE="2017-03-04T10:00:00Z" FORMAT="3.0" VERSION="3.0">
<!-- Secret -->
<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/Secret/my%20a.mp4" MIME_TYPE="video/mp4"/>
<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/Secret/face.mp4" MIME_TYPE="video/mp4"/>
<PROPERTY NAME="born">Secret</PROPERTY>
</HEADER>
<TIME_ORDER>
<TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="1000.0"/>
<TIME_SLOT TIME_SLOT_ID="t2"/>
<TIME_SLOT TIME_VALUE='2000' TIME_SLOT_ID="t3"/>
</TIME_ORDER>
<TIER TIER_ID="phones" LINGUISTIC_TYPE_REF="parts" PARENT_REF="words@Secret">
<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a3" ANNOTATION_REF="a1">
<ANNOTATION_VALUE>ʃ</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="a4" ANNOTATION_REF="a1" PREVIOUS_ANNOTATION="a3">
<ANNOTATION_VALUE>u</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>
</TIER>
<TIER TIER_ID="words@Secret" PARTICIPANT="Secret" ANNOTATOR="Secret" LINGUISTIC_TYPE_REF="main">
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a1" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
<ANNOTATION_VALUE>shoe</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a2" TIME_SLOT_REF1="t2" TIME_SLOT_REF2="t3">
<ANNOTATION_VALUE>a &lt; b</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>
</TIER>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="main" TIME_ALIGNABLE="true"/>
<LINGUISTIC_TYPE LINGUISTIC_TYPE_ID="parts" CONSTRAINTS="Symbolic_Subdivision"/>
<FUTURE_ELEMENT>Secret</FUTURE_ELEMENT>
</ANNOTATION_DOCUMENT>
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.eaf").write_text(ELAN_TEXT, encoding="utf-8")
    return tmp_path / "a.eaf"


@pytest.mark.parametrize("variant", ["clean", "crlf", "bom", "utf-16", "blank lines"])
def test_unaligned_slots_and_subdivisions_share_their_parents_time(path, variant):
    path.write_bytes(ENCODERS[variant](ELAN_TEXT))
    assert read_labels(path) == [(1, 1.25, "ʃ"), (1.25, 1.5, "u")]
    assert read_labels(path, "words@Secret") == [(1, 1.5, "shoe"), (1.5, 2, "a < b")]


def test_times_are_on_the_clock_of_the_linked_media(path):
    path.write_text(ELAN_TEXT.replace(" MIME", ' TIME_ORIGIN="500" MIME'), encoding="utf-8")
    assert read_labels(path)[0] == (1.5, 1.75, "ʃ")
    path.write_bytes(format_label_copy(path, None, ["my a.mp4"]))
    assert read_labels(path)[0] == (1.5, 1.75, "ʃ")


def test_copy_has_moved_times_and_only_listed_fields(path):
    content = format_label_copy(path, lambda time_s: time_s + 0.5, ["my a.mp4"])
    assert b"Secret" not in content
    assert b"2017" not in content
    path.write_bytes(content)
    assert read_labels(path, "words@participant1") == [(1.5, 2, "shoe"), (2, 2.5, "a < b")]
    assert read_labels(path) == [(1.5, 1.75, "ʃ"), (1.75, 2, "u")]


@pytest.mark.parametrize(
    ("names", "expected"), [(["a.wav", "my a.mp4"], "./my a.mp4"), (["a.wav"], "./a.wav")]
)
def test_copy_links_only_the_copied_media(path, names, expected):
    root = ElementTree.fromstring(format_label_copy(path, None, names))
    (descriptor,) = root.iter("MEDIA_DESCRIPTOR")
    assert descriptor.get("MEDIA_URL") == descriptor.get("RELATIVE_MEDIA_URL") == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</ANNOTATION_DOCUMENT>", "", "not an ELAN file"),
        ("1000.0", "soon", "'soon' is not a number"),
        ('TIME_SLOT_ID="t3"', 'TIME_SLOT_ID="t9"', "'t3' is missing"),
    ],
)
def test_damaged_file_names_the_cause(path, old, new, cause):
    path.write_text(ELAN_TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(RecordingError, match=cause):
        read_labels(path)
