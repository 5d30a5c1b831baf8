PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
DATA ?= $(or $(OPTOTYPE_TEST_DATA),data)
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test lint pytest test-install bench lock

demo: $(READY)
	$(BIN)/python -m captioning.train --config=configs/demo.py --workdir=runs/demo
	$(BIN)/python -m captioning.data.scenes runs/demo/new_scenes
	@echo "Scenes that the model has never seen. Each file is named after its true caption:"
	@cd runs/demo/new_scenes && PYTHONPATH="$(CURDIR)" "$(abspath $(BIN))/python" -m captioning.predict --workdir=.. .

test: $(READY)
	$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# The workers fill the cores, so more BLAS threads would only spin.
pytest: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# Needs the network. Give a PYTHON of 3.12 or later to try the newest JAX.
test-install:
	tests/install.sh "$(PYTHON)"

# DATA holds flickr8k/, mnist/, svhn/ and scoring/. ROWS picks some; `ROWS=--help` lists them.
bench: $(READY) $(PEERS)/.installed
	$(BIN)/python -m benchmarks "$(DATA)" $(ROWS) --torch_python=$(PEERS)/bin/python

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	touch $@

$(READY): requirements.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "optotype needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.txt
	touch $@

# Needs uv. The lock covers every supported Python, with markers where versions differ.
lock:
	uv pip compile --quiet --universal --python-version=3.11 --extra=dev --extra=app --no-annotate \
		--custom-compile-command="make lock" pyproject.toml --output-file=requirements.txt
