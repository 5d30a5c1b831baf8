"""Kills, signals, a full disk and a lost process. OPTOTYPE_KILLS=20 makes the first test a thorough one."""

import json
import os
import re
import resource
import signal
import socket
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from common.training.stopping import StopRequests
from launch import local
from tests.scale.cases import train_here, words

ENDLESS = {"epochs": 10_000, "log.every_steps": 10**6, "data.train_size": 0, "log.checkpoint_steps": 100}
NEVER_SAVED = ENDLESS | {"log.checkpoint_steps": 0, "log.checkpoint_seconds": 10**6}

pytestmark = pytest.mark.usefixtures("unoptimised")


def saved_steps(folder):
    return [int(path.name) for path in folder.glob("checkpoints/*") if path.name.isdecimal()]


def test_kills_at_random_moments_leave_the_weights_unchanged(command, read, wait_for, tmp_path, monkeypatch):
    kills = int(os.environ.get("OPTOTYPE_KILLS", 4)) // 4
    parent = train_here("captioning", tmp_path / "parent", {"self_critical.epochs": 0})
    changes = {"init_from": parent, "encoder.train": False, "encoder.views": 4 + 4 * kills}
    changes |= {"data.demo_scenes": 600, "epochs": 2 * kills, "self_critical.epochs": 0.5 * kills}
    changes |= {"optimizer.name": "adam", "average_decay": 0.8, "log.checkpoint_steps": 10}
    unbroken = read(train_here("captioning", tmp_path / "unbroken", changes))

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    stages = {  # a file that is being written at that stage, and how long the kill may then wait
        "optotype/datasets/*.partial/*": 0.1,
        "optotype/features/*/*.float16": 0.05,
        "run/checkpoints/*0/*": 0.3,
        "run/checkpoints/*tmp*": 0.02,
    }
    random, arguments = np.random.default_rng(0), words("captioning", tmp_path / "run", changes)

    def has_new(pattern, since):
        try:
            return any(path.stat().st_mtime > since for path in tmp_path.glob(pattern))
        except FileNotFoundError:  # renamed just now
            return False

    for pattern, seconds in [stage for stage in stages.items() for _ in range(kills)]:
        started = time.time()
        with command(*arguments, wait=False) as process:
            wait_for(lambda: has_new(pattern, started), process)  # noqa: B023
            time.sleep(random.uniform(0, seconds))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    resumed = command(*arguments)
    assert resumed.returncode == 0 and "Resuming from step" in resumed.stderr, resumed.stderr
    rows, results, weights = read(tmp_path / "run")
    np.testing.assert_equal(weights, unbroken[2])
    assert results == unbroken[1]
    assert [row.get("loss") for row in rows] == [row.get("loss") for row in unbroken[0]]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_write_that_fails_leaves_the_last_checkpoint_whole(command, read, wait_for, tmp_path):
    changes = {"data.train_size": 0, "epochs": 2, "log.checkpoint_steps": 20, "log.every_steps": 20}
    with command(*words("mnist", tmp_path / "run", changes), wait=False) as process:
        wait_for(lambda: saved_steps(tmp_path / "run"), process)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (3000, 3000))  # as a full disk, without root
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "Traceback" not in errors, errors
    (step,) = saved_steps(tmp_path / "run")
    assert f"checkpoint of step {step} is kept" in errors.splitlines()[-1]
    resumed, unbroken = (read(train_here("mnist", tmp_path / name, changes)) for name in ("run", "unbroken"))
    np.testing.assert_equal(resumed[2], unbroken[2])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_log_that_cannot_be_written_stops_the_run(command, wait_for, tmp_path):
    with command(*words("mnist", tmp_path, NEVER_SAVED), wait=False) as process:
        wait_for((tmp_path / "model/model.safetensors").exists, process)
        (events,) = (tmp_path / "tensorboard").iterdir()
        limit = max(events.stat().st_size, 2 * (tmp_path / "model/model.safetensors").stat().st_size)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "Traceback" not in errors and "File too large" in errors, errors


@pytest.fixture
def start_pair(command):
    """Two processes of one run, with no launcher to watch over them."""
    with ExitStack() as stack:

        def start(first, second=None):
            port, pair = local.free_port(), []
            for index, arguments in enumerate((first, second or first)):
                process = local.plan(arguments, 2, 1, port)[index]
                pair.append(
                    stack.enter_context(command(*process.words[2:], wait=False, **process.environment))
                )
                stack.callback(pair[-1].kill)
            return pair

        yield start


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_other_says_so_and_exits(start_pair, wait_for, tmp_path, victim):
    pair = start_pair(words("mnist", tmp_path, ENDLESS))
    wait_for(lambda: saved_steps(tmp_path), pair[0])
    pair.pop(victim).kill()
    errors = pair[0].communicate(timeout=120)[1]
    # The second message is JAX's own, which comes first if the coordinator's loss is noticed first.
    assert pair[0].returncode and re.search(
        "Another process of this run has stopped|another task died", errors
    )


def close_pipes(processes):
    for process in processes:
        process.stdout.close()
        process.stderr.close()


@pytest.mark.parametrize(
    ("interrupt", "number"),
    [
        (lambda pair: pair[1].terminate(), signal.SIGTERM),
        (close_pipes, signal.SIGPIPE),
    ],
    ids=["SIGTERM to one", "all pipes close"],
)
def test_when_one_process_must_stop_both_save_and_exit(start_pair, wait_for, tmp_path, interrupt, number):
    pair = start_pair(words("mnist", tmp_path, NEVER_SAVED))
    wait_for((tmp_path / "model/model.safetensors").exists, pair[0])
    interrupt(pair)
    assert [process.wait(timeout=120) for process in pair] == [128 + number] * 2
    (step,) = saved_steps(tmp_path)
    assert step == json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])["step"]
    assert pair[0].stderr.closed or f"saved step {step}." in pair[0].stderr.read()


@pytest.mark.parametrize(
    ("open_log", "stops_for"),
    [
        (os.pipe, signal.SIGPIPE),
        (lambda: [end.detach() for end in socket.socketpair()], signal.SIGPIPE),
        (os.openpty, 0),
    ],
    ids=["pipe", "socket", "terminal"],
)
def test_a_closed_log_is_noticed_by_a_process_that_logs_nothing(open_log, stops_for):
    (reader, writer), usual = open_log(), os.dup(2)
    os.dup2(writer, 2)
    before = StopRequests().poll(1, is_logged=False)
    os.close(reader)
    after = StopRequests().poll(2, is_logged=False)
    os.dup2(usual, 2)
    os.close(writer)
    os.close(usual)
    assert (before, after) == ((0, False), (stops_for, False))


@pytest.mark.parametrize(("before", "stops_for"), [(signal.SIG_DFL, signal.SIGHUP), (signal.SIG_IGN, 0)])
def test_a_hangup_is_a_request_to_stop_except_under_nohup(request, before, stops_for):
    request.addfinalizer(partial(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, before)))
    with StopRequests() as requests:
        assert signal.getsignal(signal.SIGHUP) != signal.SIG_DFL  # which would end the tests
        signal.raise_signal(signal.SIGHUP)
        assert requests.poll(1, is_logged=False) == (stops_for, False)


def test_processes_with_different_settings_are_refused(start_pair, tmp_path):
    pair = start_pair(words("mnist", tmp_path), words("mnist", tmp_path, {"seed": 1}))
    errors = "".join(process.communicate(timeout=120)[1] for process in pair)
    assert "config.seed was 0 and is now 1" in errors and all(process.returncode for process in pair)


def test_two_runs_prepare_the_same_data_at_once(command, read, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pair = [command(*words("mnist", tmp_path / name), wait=False) for name in "ab"]
    errors = [process.communicate(timeout=300)[1] for process in pair]
    assert [process.returncode for process in pair] == [0, 0], errors
    assert len(list(tmp_path.glob("optotype/datasets/digits-records-*"))) == 1
    np.testing.assert_equal(read(tmp_path / "a")[2], read(tmp_path / "b")[2])
