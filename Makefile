PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python
# A .venv belongs to one interpreter and one folder. This names both, if the Python is new enough.
OWNER := $(shell $(PYTHON) -c 'import os, sys, zlib; assert sys.version_info >= (3, 15); \
  print(zlib.crc32(repr([sys.version, sys.base_prefix, os.getcwd()]).encode()))' 2>/dev/null)
$(if $(OWNER),,$(error ranwm needs Python 3.15 or later, which $(PYTHON) is not; name one with `make PYTHON=python3.15`))
CREATED := .venv/.created-$(OWNER)
INSTALLED := .venv/.installed
BUILT := .venv/.built
ENGINE := setup.py $(wildcard ransim_fast/_core/*.pyx ransim_fast/_core/*.pxd)
TORCH := $(shell grep '^torch==' requirements.txt)
PYTEST := $(BIN)/pytest -q -p no:benchmark --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-checked test-sanitized stress check bench bench-baseline bench-once docs

setup: $(BUILT)

$(CREATED):
	$(PYTHON) -m venv --clear .venv
	touch $@

# On Linux, PyPI's torch brings 5 GB of CUDA, so its maker's CPU build is tried first, once.
$(INSTALLED): $(CREATED) requirements.txt
	$(BIN)/pip install -qq --constraint requirements.txt uv
	UV_HTTP_RETRIES=0 $(INSTALL) --torch-backend cpu --no-deps $(TORCH) 2>/dev/null \
	  || echo "The CPU build of torch is out of reach; taking PyPI's."
	$(INSTALL) -r requirements.txt
	touch $@

$(BUILT): $(INSTALLED) pyproject.toml $(ENGINE)
	$(INSTALL) --no-build-isolation --no-deps --reinstall -e .
	$(BIN)/python -m compileall -q ransim_fast ranwm
	touch $@

demo: setup
	$(BIN)/ranwm demo

test: setup
	$(PYTEST)

# The simulator's tests again, on a separate build with every index checked.
test-checked: setup
	RANSIM_CHECKED=1 $(BIN)/python setup.py -q build --force --build-lib build/checked/lib
	RANSIM_CHECKED=1 PYTHONPATH=build/checked/lib $(PYTEST) tests/simulator

# The same under AddressSanitizer and UBSan, with many more fuzzed inputs. It needs GCC on Linux.
test-sanitized: setup
	RANSIM_CHECKED=sanitized $(BIN)/python setup.py -q build --force --build-lib build/sanitized/lib
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0 RANSIM_CHECKED=1 \
	  PYTHONPATH=build/sanitized/lib $(BIN)/pytest -q -s tests/simulator --hypothesis-profile long

# Kills, full disks, soaks, and installs from a wheel, an sdist and git.
stress: setup
	$(BIN)/pytest -q -s stress

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Fails if a best time is a quarter worse than in this machine's last `make bench-baseline`.
bench: setup
	$(BIN)/pytest -q benchmarks \
	  $(if $(wildcard .benchmarks/*/*.json),--benchmark-compare --benchmark-compare-fail min:25%)

bench-baseline: setup
	$(BIN)/pytest -q benchmarks --benchmark-save baseline

# Each benchmark once, small and untimed, so that none rots.
bench-once: setup
	$(BIN)/pytest -q benchmarks --benchmark-disable

docs: setup
	$(BIN)/python docs/generate.py
