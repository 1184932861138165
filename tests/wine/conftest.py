import pytest

from scripts import wine


@pytest.fixture(scope="session", autouse=True)
def wine_server():
    with wine.running_server():
        yield


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    folder = tmp_path / "a földer 模型"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("OPSCOPE_ROOFS", "roofs")
