PYTHON ?= python3
VENV ?= .venv
INSTALL = $(VENV)/bin/python -m pip install --quiet -c constraints.txt
KERNEL_TESTS = $(addprefix tests/,test_jit.py test_classifier.py certificate decode evaluation features files \
	join learners kafka/test_batches.py model stored explain/test_numbers.py)

.PHONY: demo test boundscheck lint broker constraints

demo: $(VENV)/.installed
	$(VENV)/bin/stream-perc demo

test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest -n 2 --dist loadfile

# The tests that reach kernels, with every index checked.
boundscheck: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(VENV)/bin/python -m pytest -n 2 --dist loadfile $(KERNEL_TESTS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

broker:
	$(PYTHON) scripts/broker.py

# Needs uv. Add UPGRADE=--upgrade to move to the latest versions.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		$(UPGRADE) pyproject.toml --output-file constraints.txt

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/.installed
