import pytest


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSCOPE_ROOFS", str(tmp_path / "roofs"))
    monkeypatch.delenv("OPSCOPE_COMMAND", raising=False)
