import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from common.system import cache
from tests.conftest import ROOT
from tests.released.cases import COMMIT

HERE = Path(__file__).parent
PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy", "scipy", "pillow")


@pytest.fixture(scope="module")
def released(tmp_path_factory, unoptimised):
    """The folder that write.py fills. It is kept between test runs, so copy a run before changing it."""
    kept = (ROOT / ".released_cache").resolve()
    scripts = [(HERE / name).read_text() for name in ("cases.py", "write.py")]
    # Runs record absolute paths, so the folder cannot move.
    home = (
        kept / f"{COMMIT}-{cache.digest(str(kept), scripts, sys.version, *map(metadata.version, PACKAGES))}"
    )
    with cache.exclusive(home):
        if not (home / "complete").exists():
            write_runs(home, tmp_path_factory.mktemp("released"))
    return home


def write_runs(home, checkout):
    archive = shutil.which("git") and subprocess.run(
        ["git", "archive", COMMIT], cwd=ROOT, capture_output=True
    )
    if not archive or archive.returncode:
        pytest.skip(
            f"needs git, and the commit {COMMIT} in the checkout's history: try git fetch --unshallow"
        )
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=checkout, check=True)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    # With a cache of its own, so that today's code must prepare the same data by itself.
    environment = os.environ | {"PYTHONPATH": str(checkout), "XDG_CACHE_HOME": str(checkout / "cache")}
    subprocess.run([sys.executable, HERE / "write.py"], cwd=home, env=environment, check=True)
    (home / "complete").touch()
