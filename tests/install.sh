#!/usr/bin/env bash
# Installs the wheel, with the newest dependencies, in an empty environment of the given Python, and uses it.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

"${1:-python3}" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH"
pip wheel --quiet --no-deps --wheel-dir="$scratch" "$checkout"
wheel="$(echo "$scratch"/optotype-*.whl)"
pip install --quiet --no-compile "$wheel"

# A folder with spaces, and a `configs` package of the user's own.
mkdir -p "$scratch/my work/configs"
cd "$scratch/my work"
echo 'raise ImportError("This package is not for optotype.")' > configs/__init__.py
python -m captioning.train --config=configs/attn.py --config.data.source=demo --config.data.demo_scenes=32
python -m captioning.data.scenes scenes
python -m captioning.predict --workdir="$(echo runs/attn-*)" scenes | grep --count '"caption"'
test -s runs/attn-*/report.html

# From a git URL: the last commit, so this is left out in a copy that has none.
if git -C "$checkout" rev-parse --quiet --verify HEAD >/dev/null; then
  pip install --quiet --no-deps --force-reinstall "git+$(python -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")"
  python -m mnist.train --config=configs/mnist_ridge.py --config.data.source=demo
fi

# The tests that train no model.
pip install --quiet --no-compile pytest pytest-xdist playwright pycocoevalcap scikit-learn
cd "$checkout"
python -m pytest --numprocesses=2 --dist=loadfile -p no:cacheprovider -m "not slow"

# Last, since this extra brings older releases of JAX and Orbax.
pip install --quiet --no-compile "$wheel[onnx]"
python -m pytest -p no:cacheprovider tests/export
