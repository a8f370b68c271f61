# Thin wrappers over the CMake presets. Each target first installs what is missing.

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: build test test-torch test-servers test-sanitizers fuzz wheels test-wheels test-aarch64 demo lint

build:
	@scripts/install
	@test build/build.ninja -nt CMakePresets.json || cmake --preset default
	cmake --build --preset default

test: build
	ctest --test-dir build --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	pytest -q --numprocesses auto

test-sanitizers:
	@scripts/install
	cmake --preset sanitize
	cmake --build build-sanitize --target tests/all
	ctest --test-dir build-sanitize --output-on-failure
	cmake --preset threads
	cmake --build build-threads --target runtime_tests
	build-threads/tests/runtime_tests --gtest_filter='*Thread*'

FUZZERS ?= spec config formula bundle safetensors ptx
FUZZ_SECONDS ?= 240

fuzz:
	@scripts/install
	cmake --preset fuzz
	cmake --build build-sanitize --target $(addprefix fuzz_,$(FUZZERS))
	cd build-sanitize && for name in $(FUZZERS); do \
	  tests/fuzz_$$name -max_total_time=$(FUZZ_SECONDS) -malloc_limit_mb=200 -timeout=25 corpus/$$name || exit; \
	done

wheels:
	@scripts/install
	scripts/wheels

test-wheels: build wheels
	@scripts/install roots
	test -d build-bare-root || scripts/make-root build-bare-root --variant=apt --include=python3-venv,git
	pytest -q tests/wheels

AARCH64_PACKAGES = libabsl-dev libdlpack-dev libflatbuffers-dev libgmock-dev libgtest-dev libpython3-dev libxxhash-dev \
                   nlohmann-json3-dev python3

test-aarch64: build
	@scripts/install roots aarch64
	test -d build-aarch64/root || \
	  scripts/make-root build-aarch64/root --variant=extract --architectures=arm64 --include='$(AARCH64_PACKAGES)'
	cmake --preset aarch64
	cmake --build build-aarch64
	ctest --test-dir build-aarch64 --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	pytest -q tests/aarch64

test-torch: build
	@test -x .venv-torch/bin/pip || python3 -m venv .venv-torch
	.venv-torch/bin/pip install -q --disable-pip-version-check --no-compile -r requirements-dev.txt -r requirements-torch.txt
	.venv-torch/bin/pytest -q --numprocesses auto $$(grep -rlE 'importorskip\("(torch|transformers|triton)"|def test.*[( ]torch[,)]' tests --include 'test_*.py' --exclude-dir servers)

test-servers: build
	@test -x .venv-servers/bin/pip || python3 -m venv .venv-servers
	.venv-servers/bin/pip install -q --disable-pip-version-check --no-compile -r requirements-dev.txt -r requirements-servers.txt
	.venv-servers/bin/pip install -q --disable-pip-version-check --no-compile --no-deps -r requirements-servers-bare.txt
	PYTHONDONTWRITEBYTECODE= .venv-servers/bin/pytest -q --numprocesses auto tests/servers

demo: build
	@scripts/demo

lint: build
	scripts/lint
