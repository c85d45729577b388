import pytest

from tests.helpers import run_cli


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--range", 2, -2], "low to high"),
        (["--range", -2, 2], "milliseconds"),
        (["--range", "nan", 100], "low to high"),
        (["--range", 0, 1e12], "lie within"),
        (["--model", "best"], "neither a model file"),
        (["no-such-directory"], "does not exist"),
    ],
)
def test_invalid_argument_is_a_usage_error(export, capsys, arguments, expected_message):
    assert run_cli("sync", export, *arguments) == 2
    assert expected_message in capsys.readouterr().err
