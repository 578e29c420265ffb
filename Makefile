VENV ?= .venv
PYTHON := $(VENV)/bin/python
# For example: make install EXTRAS=gpu
EXTRAS ?=
INSTALLED := $(VENV)/.installed$(EXTRAS)
DEVELOPED := $(VENV)/.installed-dev
PIP := $(PYTHON) -m pip install --disable-pip-version-check -q -c constraints.txt

.PHONY: install run test lint docs bench paper

install: $(INSTALLED)

run: $(INSTALLED)
	$(PYTHON) -m sweep dataset=cleveland trials=200 $(ARGS)

# Tests start many processes, each of which would compile the source under PYTHONDONTWRITEBYTECODE.
test: $(DEVELOPED)
	$(PYTHON) -m compileall -q sweep surrogate hydra_plugins
	$(PYTHON) -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(DEVELOPED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(DEVELOPED)
	$(VENV)/bin/mkdocs build --strict

bench: $(DEVELOPED)
	$(PYTHON) -m benchmarks.speed $(ARGS)

paper: $(INSTALLED)
	$(PYTHON) -m benchmarks.paper $(ARGS)

$(PYTHON):
	python3 -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(PYTHON)
	$(PIP) -e ".$(if $(EXTRAS),[$(EXTRAS)])"
	@touch $@

$(DEVELOPED): pyproject.toml constraints.txt | $(PYTHON)
	$(PIP) -e ".[dev]"
	@touch $@ $(VENV)/.installed

include cluster/targets.mk
