"""Starting JAX for a command: its platform, the other processes of its run, and the compilation cache."""

import argparse
import logging
import os
import re
import sys

from common.errors import UserError

PLATFORMS = ("cpu", "gpu", "tpu")
HEARTBEAT_SECONDS = 30  # how long a silent process is waited for, before the others give up

_HOLDS: list[object] = []  # kept until the process ends


def add_flags(parser: argparse.ArgumentParser, several_processes: bool = False) -> None:
    group = parser.add_argument_group("devices")
    group.add_argument("--platform", choices=PLATFORMS, help="fail without it (default: the best at hand)")
    if several_processes:
        group.add_argument(
            "--distributed",
            action="store_true",
            help="join the other hosts of a TPU pod or an MPI job; implied under srun with several tasks",
        )
        group.add_argument("--coordinator", metavar="HOST:PORT", help="of process 0, to join by hand")
        group.add_argument("--processes", type=int, help="with --coordinator: how many there are")
        group.add_argument("--process_id", type=int, help="with --coordinator: which one this is, from 0")


def start(flags: argparse.Namespace | None = None, deterministic: bool = False) -> None:
    """Call before JAX is imported."""
    from common.system import allocator, cache

    flags = flags or argparse.Namespace(platform=None)
    allocator.reuse_freed_memory()
    allocator.collect_garbage_rarely()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache.root() / "compiled"))
    _HOLDS.append(cache.Hold(cache.root() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    if flags.platform == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    if deterministic:  # CPUs and TPUs are deterministic without it
        os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_gpu_deterministic_ops=true"
    import jax

    from common.system import devices

    if "distributed" in flags:
        _join(flags)
    if _platform(flags.platform) != "cpu":  # or float32 products would be rounded to 10 bits or fewer
        jax.config.update("jax_default_matmul_precision", "highest")
    if jax.process_count() > 1 and not is_distributed():
        raise UserError("This is one host of several. Run train or evaluate on each, with --distributed.")
    # Now, while the hosts are in step: the first exchange between CPU processes times out after 30 seconds.
    devices.wait_for_all_hosts("start")
    log = logging.getLogger("optotype")
    if not devices.is_lead():
        log.setLevel(logging.ERROR)
    log.info("Devices: %s", devices.describe())


def is_distributed() -> bool:
    return "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized()


def is_lost_peer(error: Exception) -> bool:
    """Whether the error comes from one of JAX's transports."""
    return is_distributed() and bool(re.search("Gloo |NCCL |[Cc]oordination ?[Ss]ervice", str(error)))


def _platform(wanted: str | None) -> str:
    import jax

    remedy = 'Check the driver, and install the extra for it: pip install ".[cuda]" or ".[tpu]".'
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:  # the latter if JAX_PLATFORMS=cuda finds no GPU
        asked = os.environ.get("JAX_PLATFORMS") or wanted or "its platform"
        raise UserError(f"JAX cannot start {asked} here ({str(error) or 'no device'}). {remedy}") from error
    if wanted not in (None, found):
        raise UserError(f"--platform={wanted} was asked for, but JAX found only {found}. {remedy}")
    return found


def _join(flags: argparse.Namespace) -> None:
    import jax

    options = {}
    if (flags.coordinator, flags.processes, flags.process_id) != (None, None, None):
        host, _, port = (flags.coordinator or "").rpartition(":")
        if not (host and port.isdecimal() and flags.process_id in range(flags.processes or 0)):
            raise UserError("Give --coordinator=HOST:PORT, --processes=N, and a --process_id from 0 to N-1.")
        options = {
            "coordinator_address": flags.coordinator,
            "coordinator_bind_address": flags.coordinator,  # JAX would listen on every interface
            "num_processes": flags.processes,
            "process_id": flags.process_id,
            "cluster_detection_method": "deactivate",
        }
    elif not (flags.distributed or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1):
        return
    # Only the first process writes the compilation cache, and the others would wait for its share of tuning.
    os.environ["XLA_FLAGS"] = "--xla_gpu_shard_autotuning=false " + os.environ.get("XLA_FLAGS", "")
    # The transports print to standard output, which is for results.
    sys.stdout = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), 1)
    # That service would swallow SIGTERM even before training starts. The loop answers the signal itself.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(heartbeat_timeout_seconds=HEARTBEAT_SECONDS, **options)
    except ValueError as error:
        raise UserError(
            f"--distributed found no cluster ({error}) Give --coordinator, --processes and --process_id."
        ) from error
