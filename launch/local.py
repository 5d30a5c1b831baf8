"""Runs one command as several processes on this machine.

python -m launch.local --processes=2 [--devices=2] captioning.train --config=configs/demo.py
"""

import shlex
import socket
import sys
from collections.abc import Sequence

from common.system.commands import Parser, entry_point

from . import commands


def plan(command: Sequence[str], processes: int, devices: int, port: int) -> list[commands.Process]:
    """Each process gets `devices` of the GPUs if there are any, and otherwise as many CPU devices."""
    shared = [*commands.python(command), f"--coordinator=127.0.0.1:{port}", f"--processes={processes}"]
    return [
        commands.Process(
            [*shared, f"--process_id={index}"],
            {
                "JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(index * devices, (index + 1) * devices))),
                "JAX_NUM_CPU_DEVICES": str(devices),
            },
        )
        for index in range(processes)
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog=f"python -m {__package__}.local")
    parser.add_argument("--processes", type=commands.positive, default=2)
    parser.add_argument("--devices", type=commands.positive, default=1, help="for each process")
    arguments = commands.parse(parser)
    processes = plan(arguments.command, arguments.processes, arguments.devices, free_port())
    if not arguments.dry_run:
        sys.exit(commands.run(processes))
    for words, environment in processes:
        print(*(f"{name}={value}" for name, value in environment.items()), shlex.join(words), "&")
    print("wait")


if __name__ == "__main__":
    main()
