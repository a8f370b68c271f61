# Thin wrappers over the CMake presets. Each target first installs what is missing.

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: build test demo lint

build:
	@scripts/install
	@test -f build/build.ninja || cmake --preset default
	cmake --build --preset default

test: build
	ctest --test-dir build --output-on-failure --parallel $(CMAKE_BUILD_PARALLEL_LEVEL)
	pytest -q --numprocesses auto

demo: build
	build/bin/warpsmith compile kernels_spec/examples/demo.json --arch sm_80,sm_89,sm_90a,sm_100a,sm_120a -o build/demo.wsb
	build/bin/warpsmith verify build/demo.wsb

lint: build
	scripts/lint
