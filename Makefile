PYTHON ?= python3
BIN := .venv/bin
PARALLEL := -n auto --dist worksteal
# The environments of `make test-lowest` and `make test-newest`.
LOWEST := .tools/lowest
NEWEST := .tools/newest
# For `make bench`: how many files, which benchmarks, and where their data goes.
SIZE ?= 4000000
ONLY ?=
BENCH_DIR ?= build/bench

# Without its bytecode, every start of the command would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo dev quick test test-hashlib test-lowest test-newest check torture bench docs lock clean

demo: .venv/.installed
	rm -rf build/demo
	$(BIN)/python examples/demo.py build/demo

# Only sets up .venv, with the extras and the tests' tools.
dev: .venv/.dev

quick: .venv/.dev
	$(BIN)/pytest $(PARALLEL) -m 'quick and not server'

test: .venv/.dev
	$(BIN)/pytest $(PARALLEL)

# The tests of all that reads bytes, again without the C extension.
test-hashlib: .venv/.dev
	FILEMEND_HASHER=hashlib $(BIN)/pytest $(PARALLEL) tests/sources tests/fetch \
		tests/fixity/audit tests/tasks/backfill --ignore tests/sources/test_interleaved.py

# The tests' own tools have no lower bounds, so they are resolved afterwards, to fit.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile pyproject.toml --all-extras --resolution lowest-direct \
		--python $(LOWEST) --quiet -o $(LOWEST)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --requirement $(LOWEST)/lowest.txt \
		--group dev --reinstall-package filemend .
	$(LOWEST)/bin/pytest $(PARALLEL) -m quick

test-newest: .venv/.dev
	$(BIN)/python -m tests.support.conda $(NEWEST) python
	$(BIN)/uv pip install --quiet --python $(NEWEST) --no-deps --requirement requirements-dev.txt \
		--reinstall-package filemend .
	$(NEWEST)/bin/pytest $(PARALLEL) -m quick

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

torture: .venv/.dev
	TORTURE_SCALE=full $(BIN)/pytest $(PARALLEL) tests/torture

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(SIZE) $(BENCH_DIR) $(ONLY)

# Rewrites the command reference from the commands' own help, and the output in the guides.
docs: .venv/.dev
	$(BIN)/python -m tests.support.reference > docs/commands.md
	$(BIN)/python -m tests.support.guides

lock: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --quiet -o requirements-dev.txt

clean:
	rm -rf .venv .tools build dist src/filemend/_sources/*.so

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "filemend needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml hatch_build.py src/filemend/_sources/interleaved.c | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/.dev: .venv/.installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --use-pep517 --requirement requirements-dev.txt
	touch $@
