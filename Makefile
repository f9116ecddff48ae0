# Targets make .venv when they need it. `make TARGET PYTHON=python3` uses that interpreter's
# packages instead, and installs nothing.
VENV_PYTHON := .venv/bin/python
PYTHON ?= $(VENV_PYTHON)
GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu)
ifeq ($(PYTHON),$(VENV_PYTHON))
INSTALLED := .venv/installed
INSTALLED_DEV := .venv/installed-dev
endif

.PHONY: setup demo test lint benchmark gpu-check

setup: $(INSTALLED)

$(VENV_PYTHON):
	python3 -m venv .venv

.venv/installed: setup.cfg | $(VENV_PYTHON)
	$(VENV_PYTHON) -m pip install --editable '.$(GPU:%=[%])'
	touch $@

.venv/installed-dev: setup.cfg | $(VENV_PYTHON)
	$(VENV_PYTHON) -m pip install --editable '.[dev$(GPU:%=,%)]'
	touch $@ .venv/installed

demo: $(INSTALLED)
	$(dir $(shell command -v $(PYTHON)))mcgpu-invert demo --train --out demo --overwrite

test: $(INSTALLED_DEV)
	$(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(INSTALLED_DEV)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

benchmark: $(INSTALLED_DEV)
	$(PYTHON) benchmarks $(ARGS)

gpu-check: $(INSTALLED_DEV)
	$(PYTHON) benchmarks/gpu_check.py --out gpu-check $(ARGS)
