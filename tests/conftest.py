import gc
import os
import shlex
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from ann_knn.cli import app

# Tests run side by side, and idle threads that spin would starve the other processes.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}
gc.set_threshold(50_000)  # each full collection walks all that the large libraries hold
pytest.register_assert_rewrite("tests.reference")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("ANN_KNN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ANN_KNN_DATA does not name the folder of public data")
    return Path(folder).resolve()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, typed=None):
        result = CliRunner().invoke(app, shlex.split(line), typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
