import os
import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import jax
import pytest

from tests import shapes

ROOT = Path(__file__).parent.parent
# The tests spend far longer compiling than computing. With these, XLA compiles in a third of the time.
QUICK_COMPILING = "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true"
if jax.__version_info__ < (0, 11):  # later releases may not know these
    QUICK_COMPILING += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"

shapes.install()


def pytest_configure():
    """Workers and commands inherit the environment."""
    from common.system import allocator

    allocator.reuse_freed_memory()
    allocator.collect_garbage_rarely()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile its modules again
    if QUICK_COMPILING not in os.environ.get("XLA_FLAGS", ""):
        os.environ["XLA_FLAGS"] = f"{QUICK_COMPILING} {os.environ.get('XLA_FLAGS', '')}"
    # One folder for all processes, and for later test runs. Its keys cover the program, flags and versions.
    for name, value in {
        "jax_compilation_cache_dir": str(ROOT / ".compiled_cache"),
        "jax_persistent_cache_min_compile_time_secs": 0.02,
    }.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


def pytest_collection_modifyitems(items):
    slow = Counter()
    for item in items:
        whole_runs = item.path.stem in ("test_runs", "test_task") or item.path.parent.name in (
            "scale",
            "encoders",
        )
        if whole_runs or {"command", "real_data", "train", "trained"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
            slow[item.path] += 1
    items.sort(key=lambda item: -slow[item.path])  # the quick files come last, and even out the workers


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A worker cannot send a log that has a file's name which is not UTF-8."""
    report = yield
    report.sections = [(title, text.encode(errors="replace").decode()) for title, text in report.sections]
    return report


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("OPTOTYPE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set OPTOTYPE_TEST_DATA to a folder with coco/, flickr8k/, mnist/, ...")
    return Path(folder).absolute()


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache, but lets them use the model hub's downloads in it."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(user_cache / "huggingface"))
        patch.setenv("MPLCONFIGDIR", os.environ.get("MPLCONFIGDIR") or str(user_cache / "matplotlib"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def shapes_are_as_annotated():
    yield
    found = [f"{place}: {fault}" for place, fault in shapes.mismatches.items()]
    shapes.mismatches.clear()
    if found:
        pytest.fail("\n".join(["These arrays are not as annotated:", *found]), pytrace=False)


@pytest.fixture(scope="module")
def unoptimised():
    """For runs so tiny that optimising their machine code takes far longer than running it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        jax.config.update("jax_disable_most_optimizations", True)
        jax.clear_caches()  # they ignore that setting, and an optimised program rounds differently
        yield
        jax.config.update("jax_disable_most_optimizations", False)
        jax.clear_caches()


@pytest.fixture
def empty_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("empty_cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder / "optotype"


@pytest.fixture(scope="session")
def command():
    """Runs `python -m ARGUMENTS` as a user would. With `wait=False`, returns the live process."""

    def run(*arguments, wait=True, cwd=ROOT, **environment):
        path = os.pathsep.join(filter(None, [str(ROOT), environment.pop("PYTHONPATH", None)]))
        options = {"cwd": cwd, "env": os.environ | environment | {"PYTHONPATH": path}, "text": True}
        words = [sys.executable, "-m", *map(str, arguments)]
        if wait:
            return subprocess.run(words, capture_output=True, timeout=600, **options)
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)

    return run


@pytest.fixture
def command_here(capsys, monkeypatch):
    """As `command`, but in this process, which saves seconds of imports. The log goes to `caplog`."""

    def run(module, *arguments):
        words, status = [module, *map(str, arguments)], 0
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", words)
            patch.setattr(os, "environ", os.environ.copy())  # commands set JAX's variables
            patch.delitem(sys.modules, module, raising=False)
            try:
                runpy.run_module(module, run_name="__main__")
            except SystemExit as stop:
                status = stop.code or 0
        return subprocess.CompletedProcess(words, status, *capsys.readouterr())

    return run


@pytest.fixture
def server():
    """A file server on loopback that honours ranges. Tests fill `files`, and may set `cut_after`."""
    from tests.file_server import serve

    with serve() as running:
        yield running
