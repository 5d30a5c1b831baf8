"""Trains each method on training sets of several sizes, and shows their accuracies side by side."""

import math
from pathlib import Path

from common.config.shared import as_path
from common.system import runtime
from common.system.commands import Parser, entry_point, print_json

CONFIGS = [f"configs/mnist_{method}.py" for method in ("ridge", "svm", "mlp", "kernel", "cnn")]


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog="python -m mnist.compare")
    parser.add_argument("--configs", nargs="+", default=CONFIGS, metavar="FILE", help="default: all five")
    parser.add_argument("--source", default="mnist", help="as config.data.source")
    parser.add_argument(
        "--sizes", nargs="*", type=int, default=[1000, 3000, 10000], help="besides the whole training set"
    )
    parser.add_argument(
        "--split", choices=("validation", "test"), default="validation", help="test: once all is chosen"
    )
    parser.add_argument("--output", default="runs/mnist_comparison.html", help="the page")
    arguments = parser.parse_args()
    output = as_path(arguments.output, "--output")
    runtime.start()
    print_json(compare(arguments.configs, arguments.source, arguments.sizes, output, arguments.split))


def compare(files: list[str], source: str, sizes: list[int], output: Path, split: str = "validation") -> dict:
    """Each run has its usual folder under `runs/`, so a network trained before is only scored."""
    from common import config as configs
    from common.errors import UserError
    from common.runs import report
    from common.system import cache
    from common.system.progress import log
    from mnist import task
    from mnist.config import NetworkSettings, Settings
    from mnist.data import sources
    from mnist.ui import figures

    loaded = {file: configs.load(file, {"data.source": source}, Settings) for file in files}
    data = sources.prepare(source)
    if split not in data:
        raise UserError(f"{source} has no {split} split. It has: {', '.join(data.splits)}.")
    whole = len(data["train"]) + len(data["validation"])
    names = [config.name for config in loaded.values()]
    accuracies: dict[str, dict[int, float]] = {}
    for file, config in loaded.items():
        by_size = accuracies[config.name if names.count(config.name) == 1 else file] = {}
        for size in sorted({min(size, whole) or whole for size in [*sizes, whole]}):
            changes: dict[str, float] = {"data.train_size": size if size < whole else 0}
            if isinstance(config, NetworkSettings):  # a small set needs more passes, though fewer steps
                changes["epochs"] = config.epochs * round(math.sqrt(whole / max(size, 1)))
            by_size[size] = task.train(config.updated(changes))[split]["accuracy"]
    page = report.render(f"mnist: the methods on {source}", figures.comparison(accuracies, split))
    cache.write_atomically(output, page)
    log.info("Comparison: %s", output)
    return {split: accuracies}


if __name__ == "__main__":
    main()
