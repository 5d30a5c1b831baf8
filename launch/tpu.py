"""Runs a command on every host of a Cloud TPU slice, which must all mount --folder.

python -m launch.tpu --name=POD --zone=ZONE --folder=DIR [--install] captioning.train --config=configs/attn.py
"""

import argparse
import shlex
import shutil
import subprocess
import sys

from common.config.shared import as_path
from common.errors import UserError
from common.system.commands import Parser, entry_point

from . import commands


def plan(arguments: argparse.Namespace) -> list[list[str]]:
    """The gcloud commands, in order."""
    ssh = ["gcloud", "compute", "tpus", "tpu-vm", "ssh", arguments.name, f"--zone={arguments.zone}"]
    ssh += [f"--project={arguments.project}"] if arguments.project else []
    install = [arguments.python, "-m", "pip", "install", f"{arguments.package}[tpu]"]
    # One cache for all hosts, so that they prepare the data once and share the encoding.
    work = ["env", f"XDG_CACHE_HOME={arguments.cache}", arguments.python, "-m", *arguments.command]
    work += ["--distributed", "--platform=tpu"]
    return [
        [*ssh, "--worker=all", f"--command=cd {shlex.quote(arguments.folder)} && {shlex.join(words)}"]
        for words in ([install, work] if arguments.install else [work])
    ]


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog=f"python -m {__package__}.tpu")
    parser.add_argument("--name", required=True, help="of the slice")
    parser.add_argument("--zone", required=True)
    parser.add_argument("--project", help="default: gcloud's")
    parser.add_argument("--folder", required=True, help="to work in, on a file system that the hosts share")
    parser.add_argument("--cache", default="runs/.cache", help="shared too; may be relative to --folder")
    parser.add_argument("--python", default="python3", help="on the hosts: 3.11 or later")
    parser.add_argument("--install", action="store_true", help="first install --package on each host")
    parser.add_argument("--package", default=".", help="optotype's checkout or wheel, from --folder")
    arguments = commands.parse(parser)
    as_path(arguments.folder, "--folder")
    as_path(arguments.cache, "--cache")
    if not (arguments.dry_run or shutil.which("gcloud")):
        raise UserError("There is no gcloud here. Install the Google Cloud CLI, or add --dry_run.")
    for words in plan(arguments):
        if arguments.dry_run:
            print(shlex.join(words))
        elif status := subprocess.call(words):
            sys.exit(status)


if __name__ == "__main__":
    main()
