# Everything installs itself into .venv, at the versions in requirements-dev.lock.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Without cached bytecode, every command would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs benchmark calibration lock

demo: $(INSTALLED)
	$(BIN)/outlive demo

test: $(INSTALLED)
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(if $(PEERS),--peer-python $(PEERS))

calibration: $(INSTALLED)
	$(BIN)/python -m benchmarks.calibration

lock: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet -o requirements-dev.lock

$(INSTALLED): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$$(grep '^uv==' requirements-dev.lock)"
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements-dev.lock -e .
	touch $@
