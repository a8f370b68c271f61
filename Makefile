# Thin wrappers over the CMake presets. Each target first installs what is missing.

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: build test test-torch test-servers test-sanitizers fuzz test-wheels demo lint

build:
	@scripts/install
	@test -f build/build.ninja || cmake --preset default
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

test-wheels: build
	pytest -q tests/wheels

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
	build/bin/warpsmith compile --model kernels_spec/examples/tiny_moe.json --arch sm_90a -o build/tiny_moe.wsb
	build/bin/warpsmith verify build/tiny_moe.wsb
	build/bin/warpsmith compile kernels_spec/examples/demo.json --arch sm_80,sm_89,sm_90a,sm_100a,sm_120a -o build/demo.wsb
	build/bin/warpsmith verify build/demo.wsb

lint: build
	scripts/lint
