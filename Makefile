PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo check test image-test lint bench crds picture docs

# Flags go in ARGS: make demo ARGS=--keep
demo: $(READY)
	@$(BIN)/applygate demo $(ARGS)

# The linters, and the tests that need no server and no fetched program.
check: lint
	$(BIN)/pytest -n 3 --dist loadfile -m 'not external' $(ARGS)

# All tests. Each pytest process has a control plane of its own.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

# A real build of the Dockerfile. It needs root on Linux, and is too slow for `make test`.
image-test: $(READY)
	$(BIN)/pytest tests/deploy/real_build.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# The README's picture, from a real failing release on the sandbox.
picture: $(READY)
	$(BIN)/python docs/picture.py

# The chart has a copy and not a link, because Flux drops links from its artifacts.
crds: $(READY)
	$(BIN)/python -c 'import pathlib; from applygate.model import crds; \
		[pathlib.Path("deploy/crds", name).write_text(text) for name, text in crds.files().items()]'
	cp deploy/crds/*.yaml deploy/helm/definitions/

docs: $(READY)
	$(BIN)/python docs/generate.py

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	@echo "Setting up $(VENV) ..."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q operator
	@touch $@
