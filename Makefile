# Shortcuts over CMake. Each installs what it needs; downloads are kept in $(OPSCOPE_DEV_CACHE).
export OPSCOPE_DEV_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opscope-dev
PYTHON := "$(OPSCOPE_DEV_CACHE)/venv/bin/python"
PREFIX ?= /usr/local

.PHONY: all demo test test-build test-threads test-sanitizers test-aarch64 lint bench install deb wheel test-wheel dist test-dist windows test-windows lint-windows check-macos clean

all:
	@scripts/setup.sh build
	@test -e build/build.ninja || cmake --preset release $(CMAKE_FLAGS)
	cmake --build --preset release

demo: all
	@scripts/setup.sh demo
	@$(PYTHON) -m scripts.demo

test-build:
	@scripts/setup.sh test
	cmake --preset test $(CMAKE_FLAGS)
	cmake --build --preset test

test: test-build
	build/unit_tests --gtest_brief=1
	build/buffer_tests --gtest_brief=1
	$(PYTHON) -m pytest $(addprefix --ignore=,$(UNTIMED_TESTS))
	$(PYTHON) -m pytest -n 2 $(UNTIMED_TESTS)

# These judge no time, so they can share the cores.
UNTIMED_TESTS = $(wildcard $(patsubst %,tests/e2e/test_%.py,outputs* option_values golden import* flags* export \
  invariants secrets* event_csv flame released_files view* python parquet windows long_runs devices_fixtures figures \
  numerics bundles routes))

test-threads:
	@scripts/setup.sh test
	cmake --preset tsan $(CMAKE_FLAGS) && cmake --build --preset tsan
	setarch -R build-tsan/buffer_tests --gtest_brief=1

test-sanitizers: test-threads
	cmake --preset asan $(CMAKE_FLAGS) && cmake --build --preset asan
	printf '0\n1\n' | xargs -P 2 -I {} env GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX={} build-asan/unit_tests --gtest_brief=1
	build-asan/buffer_tests --gtest_brief=1
	OPSCOPE_BUILD=build-asan $(PYTHON) -m pytest $(addprefix --ignore=,$(UNTIMED_TESTS))
	OPSCOPE_BUILD=build-asan $(PYTHON) -m pytest -n 2 $(UNTIMED_TESTS)

test-aarch64: test-build
	@scripts/setup.sh cross
	cmake --preset aarch64 $(CMAKE_FLAGS) && cmake --build --preset aarch64
	$(PYTHON) -m pytest -k aarch64

lint:
	@scripts/setup.sh lint
	cmake --preset lint $(CMAKE_FLAGS)
	scripts/lint.sh

bench: test-build
	$(PYTHON) -m bench.cpu_overhead
	$(PYTHON) -m bench.scale
	$(PYTHON) -m bench.long_runs
	$(PYTHON) -m bench.page
	$(PYTHON) -m bench.scopes
	$(PYTHON) -m bench.import_speed
	$(PYTHON) -m bench.experiments

install: all
	cmake --install build --prefix "$(PREFIX)"

deb: all
	cd build && cpack

wheel:
	@scripts/setup.sh wheel
	$(PYTHON) -m scripts.package $(WHEEL_FLAGS)

test-wheel: wheel
	$(PYTHON) -m pytest tests/dist/test_wheel.py

dist:
	@scripts/setup.sh wheel
	$(PYTHON) -m scripts.package --both-recorders x86_64 aarch64

test-dist: dist
	@scripts/setup.sh foreign
	$(PYTHON) -m pytest tests/dist

windows:
	@scripts/setup.sh windows
	cmake --preset windows -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS) && cmake --build --preset windows --target opscope opscope_python
	$(PYTHON) -m scripts.package_windows

test-windows: windows test-build
	@scripts/setup.sh wine
	cmake --build --preset windows
	$(PYTHON) -m pytest tests/wine

lint-windows:
	@scripts/setup.sh windows && scripts/setup.sh lint
	cmake --preset windows -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS)
	scripts/lint_windows.sh

check-macos:
	@scripts/setup.sh foreign
	cmake --preset macos -DPython_EXECUTABLE=$(PYTHON) $(CMAKE_FLAGS) && cmake --build --preset macos

clean:
	rm -rf build $(addprefix build-,asan tsan lint aarch64 macos windows wheel-x86_64 wheel-aarch64) dist
