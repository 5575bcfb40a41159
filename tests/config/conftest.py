import pytest


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """The file of saved connections, which does not exist yet."""
    monkeypatch.setenv("DBLOUPE_CONFIG_DIR", str(tmp_path / "configuration"))
    return tmp_path / "configuration" / "connections.json"
