"""Times optotype beside its peers, and prints a line of JSON for each row.

DATA holds coco/, flickr8k/, mnist/, svhn/ and scoring/, or those that the chosen rows need.
"""

import json
import pkgutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from common.system import runtime
from common.system.commands import Parser, entry_point


class Row(NamedTuple):
    """Each part is "module:function", followed by its options. Those of peers are under `peers/`."""

    inputs: str  # writes what the sides read
    ours: str
    peers: dict[str, str]


def pytorch(side: str) -> dict[str, str]:
    return {"pytorch": side}


def sklearn(options: str) -> dict[str, str]:
    return {"sklearn": f"mnist_sklearn:{options}"}


ROWS = {
    "captions_from_photos": Row(
        "captioning:captions",
        "captioning:to_the_tutorials_score photos",
        pytorch("captioning_torch:from_photos"),
    ),
    "captions_from_features": Row(
        "captioning:features",
        "captioning:to_the_tutorials_score features",
        pytorch("captioning_torch:to_its_best_epoch"),
    ),
    "tutorial_epoch": Row("captioning:features", "captioning:epoch", pytorch("captioning_torch:epoch")),
    "decoding": Row("captioning:trained", "captioning:decode", pytorch("captioning_torch:decode")),
    "one_photo": Row("captioning:trained", "captioning:one_photo", pytorch("captioning_torch:one_photo")),
    **{
        name: Row(f"encoders:photos {name}", f"encoders:encode {name}", pytorch(f"encoders_torch:run {name}"))
        for name in ("resnet50", "siglip")
    },
    **{
        name: Row(f"smolvlm:photos {count}", "smolvlm:predict", pytorch("smolvlm_torch:predict"))
        for name, count in (("ready_48_photos", 48), ("ready_one_photo", 1))
    },
    "lora_steps": Row("smolvlm:batch", "smolvlm:steps", pytorch("smolvlm_torch:steps")),
    "scoring": Row("scoring:captions", "scoring:score", {"pycocoevalcap": "coco_caption:score"}),
    "svhn_report_steps": Row(
        "svhn:crops svhn_report.py",
        "svhn:steps svhn_report.py",
        {"pytorch": "svhn_report_torch:steps own", "pytorch_with_our_norm": "svhn_report_torch:steps matrix"},
    ),
    "svhn_crop_steps": Row(
        "svhn:crops svhn_crop.py", "svhn:steps svhn_crop.py", pytorch("svhn_columns_torch:steps")
    ),
    "svhn_to_accuracy": Row("svhn:colour_crops", "svhn:short", pytorch("svhn_seven_torch:train")),
    "mnist_ridge": Row(
        "mnist:digits",
        "mnist:ridge_fit",
        {f"sklearn_{dtype}": f"mnist_sklearn:fit ridge {dtype}" for dtype in ("float64", "float32")},
    ),
    "mnist_ridge_path": Row("mnist:digits", "mnist:solve ridge", sklearn("fit ridge_path float32")),
    "mnist_svm": Row("mnist:digits", "mnist:svm_fit", sklearn("fit svm float64")),
    "mnist_kernel": Row("mnist:digits", "mnist:solve kernel", sklearn("fit kernel float32")),
    "mnist_mlp": Row("mnist:digits", "mnist:short mlp", sklearn("mlp")),
    "mnist_cnn": Row("mnist:digits", "mnist:short cnn", pytorch("mnist_torch:train")),
}


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog="python -m benchmarks")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument(
        "--torch_python", default=sys.executable, help="has benchmarks/peers/requirements.txt"
    )
    parser.add_argument("--rounds", type=int, default=5, help="at most, after the first")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"There is no row {min(unknown)}")
    runtime.start()
    from benchmarks import harness

    for name in arguments.rows or ROWS:
        row = ROWS[name]
        with tempfile.TemporaryDirectory() as inputs:
            write, *options = row.inputs.split()
            pkgutil.resolve_name(f"benchmarks.ours.{write}")(
                arguments.data.absolute(), Path(inputs), *options
            )
            sides = {}
            for side, spec in {"ours": row.ours, **row.peers}.items():
                function, *options = spec.split()
                python = arguments.torch_python if side.startswith("pytorch") else sys.executable
                package = "ours" if side == "ours" else "peers"
                sides[side] = python, [f"benchmarks.{package}.{function}", inputs, *options]
            results = harness.compare(sides, Path(inputs, "compiled"), arguments.rounds)
        print(json.dumps({name: results}), flush=True)


if __name__ == "__main__":
    main()
