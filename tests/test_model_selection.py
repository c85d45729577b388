import pytest

from sklearn_ultrasync.model_selection import paper_subset


@pytest.mark.parametrize(
    ("session_key", "expected"),
    [
        (("uxtd", "07F", ""), "validation"),
        (("uxtd", "30F", ""), "test"),
        (("uxtd", "01M", ""), "train"),
        (("uxssd", "01M", "BL1"), "validation"),
        (("uxssd", "04M", "Mid"), "validation"),
        (("uxssd", "08M", "Mid"), "test"),
        (("uxssd", "08M", "Post"), "train"),
        (("upx", "10M", "BL3"), "validation"),
        (("upx", "15M", "BL1"), "test"),
        (("upx", "20M", "BL3"), "test"),
        (("cleft", "07F", ""), ""),
    ],
)
def test_partition_matches_footnote_3(session_key, expected):
    partition, _ = paper_subset(*session_key)
    assert partition == expected
