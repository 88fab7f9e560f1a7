import pytest

from ann_knn.readers import ReadOptions, read


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def text(tmp_path):
    def write_and_read(content, layout=None, **choices):
        (tmp_path / "t.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read(str(tmp_path / "t.csv"), ReadOptions(**choices), layout)

    return write_and_read
