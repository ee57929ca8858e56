PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BUILT := .venv/.built
ENGINE := setup.py $(wildcard ransim_fast/_core/*.pyx ransim_fast/_core/*.pxd)

.PHONY: setup demo test test-checked test-sanitized stress check bench bench-baseline docs

setup: $(BUILT)

# On Linux, PyPI's torch brings gigabytes of CUDA, so its maker's CPU build is tried first.
$(INSTALLED): requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-index --no-deps torch==2.13.0 2>/dev/null \
	  || $(BIN)/pip install -q --no-deps torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu \
	  || echo "No CPU build of torch was found; taking PyPI's."
	$(BIN)/pip install -q -r requirements.txt
	touch $@

$(BUILT): $(INSTALLED) pyproject.toml $(ENGINE)
	$(BIN)/pip install -q --no-build-isolation --no-deps -e .
	$(BIN)/python -m compileall -q ransim_fast ranwm
	touch $@

demo: setup
	$(BIN)/ranwm demo

test: setup
	$(BIN)/pytest -q

# The simulator's tests again, on a separate build with every index checked.
test-checked: setup
	RANSIM_CHECKED=1 $(BIN)/python setup.py -q build --force --build-lib build/checked/lib
	RANSIM_CHECKED=1 PYTHONPATH=build/checked/lib $(BIN)/pytest -q tests/simulator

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

bench: setup
	$(BIN)/pytest -q -s benchmarks

bench-baseline: setup
	$(BIN)/pytest -q -s benchmarks --save-baseline

docs: setup
	$(BIN)/python docs/generate.py
