from tests.helpers import run_cli


def test_demo_recovers_all_offsets_and_writes_a_page(tmp_path, capsys):
    assert run_cli("demo", tmp_path) == 0
    assert "8 of 8 estimates are within tolerance" in capsys.readouterr().out
    assert (tmp_path / "demo.html").exists()
