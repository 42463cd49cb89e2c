PYTHON ?= python3
BIN := .venv/bin
# The extra for the newest CUDA that the driver supports; empty on a machine without a GPU.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\([0-9][0-9]*\)\..*/\1/p' | head -n 1)
GPU := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))
# NVIDIA builds NVRTC for Linux and Windows only; elsewhere the tests that compile with it are skipped.
COMPILER := $(or $(GPU),$(if $(filter Linux,$(shell uname)),nvrtc))
comma := ,
KERNELS := $(wildcard src/warpwood/include/*/*.cuh src/warpwood/*/cuda/*.cu* src/warpwood/*/cuda/*/*.cu* src/warpwood/*/*/cuda/*.cu* tests/refs/*.cu tests/emulator/*.h tests/emulator/*.cpp)

.PHONY: demo docs test test-oldest lint format

demo: .venv/installed-demo
	$(BIN)/warpwood demo

# The manual, in site/. A broken link or a docstring that cannot be read is an error.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

# The tests start many processes, and without cached bytecode each would compile the package again.
test: .venv/installed-test
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n auto --maxprocesses 8

# A quick part of the tests, on the lowest version of each dependency that pyproject.toml allows.
OLDEST_TESTS := README.md docs tests/arrays tests/storage/test_files.py tests/devices/test_cache.py \
	tests/devices/test_compile.py::test_the_cache_is_used_and_a_damaged_file_is_replaced tests/test_cli.py \
	tests/test_dask.py tests/test_joins.py tests/test_take.py tests/test_huggingface.py

test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	$(PYTHON) tests/oldest.py > .venv-oldest/lowest.txt
	.venv-oldest/bin/python -m pip install -q -c .venv-oldest/lowest.txt -e '.[$(EXTRAS_test)]'
	.venv-oldest/bin/python -m pytest -q -n auto --maxprocesses 8 -k 'not emulator' $(OLDEST_TESTS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(KERNELS)

format: .venv/installed-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(KERNELS)

EXTRAS_demo := $(GPU)
EXTRAS_test := test$(if $(COMPILER),$(comma)$(COMPILER))
EXTRAS_lint := lint
EXTRAS_docs := docs

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.$(if $(EXTRAS_$*),[$(EXTRAS_$*)])'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
