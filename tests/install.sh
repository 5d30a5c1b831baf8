#!/usr/bin/env bash
# Installs the wheel, with the newest dependencies, in an empty environment of the given Python, and uses it.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
unset PYTHONDONTWRITEBYTECODE  # or, with --no-compile, each command would compile JAX's source again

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

# Sweeps and launchers, which add no top-level package.
python -c 'import importlib.util, sys; sys.exit(bool(importlib.util.find_spec("launch")))'
cat > grid.toml <<END
task = "mnist"
config = "configs/mnist_ridge.py"
seeds = 1
grid = { data.train_size = [100, 300] }
END
python -m common.launch.sweep grid.toml --workdir=grid --config.data.source=demo >/dev/null
for kind in csv html json tex; do grep --count size=300 "grid/comparison.$kind"; done
python -m common.launch.slurm --dry_run common.launch.sweep captioning_report.toml --workdir=report |
  grep --count -- '-m common.launch.sweep'
python -m common.launch.local --dry_run mnist.train | grep --count -- --process_id
python -m common.launch.tpu --dry_run --name=a --zone=b --folder=c mnist.train | grep --count -- --distributed

# From a git URL: the last commit, so this is left out in a copy that has none.
if git -C "$checkout" rev-parse --quiet --verify HEAD >/dev/null; then
  pip install --quiet --no-deps --force-reinstall "git+$(python -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")"
  python -m mnist.train --config=configs/mnist_ridge.py --config.data.source=demo
fi

# The tests that train no model.
pip install --quiet --no-compile "$wheel[app,video]" pytest pytest-xdist playwright pycocoevalcap scikit-learn
cd "$checkout"
OPENBLAS_NUM_THREADS=1 python -m pytest --numprocesses=2 --dist=loadfile -p no:cacheprovider -m "not slow"

# Last, since this extra brings older releases of JAX and Orbax.
pip install --quiet --no-compile "$wheel[onnx]"
python -m pytest -p no:cacheprovider tests/export
