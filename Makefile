# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint doc test-checked test-aarch64 test-windows check-macos wheel wheel-windows
.PHONY: bench bench-check bench-compare bench-history bench-site clean

demo: $(VENV)/ndftree
	$(VENV)/bin/ndftree demo

# A process for each core runs the tests, so idle threads must sleep and not spin.
test: export OMP_WAIT_POLICY = passive
test: export OPENBLAS_THREAD_TIMEOUT = 4
test: $(VENV)/ndftree $(VENV)/group-test
	$(VENV)/bin/python -c "import ndftree"
	$(VENV)/bin/pytest --numprocesses=logical --dist=worksteal $(ARGS)

lint: $(VENV)/ndftree $(VENV)/group-test $(VENV)/group-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/cython-lint ndftree tests
	$(VENV)/bin/mypy

doc: $(VENV)/ndftree $(VENV)/group-doc
	$(VENV)/bin/sphinx-build --quiet --fail-on-warning --fresh-env doc build/doc
	@echo "The manual is at build/doc/index.html"

# The suite under bounds checks, AddressSanitizer and UndefinedBehaviorSanitizer (GCC on Linux).
SANITIZED = LD_PRELOAD="$(shell $(CC) -print-file-name=libasan.so) \
	$(shell $(CC) -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
	UBSAN_OPTIONS=halt_on_error=1
test-checked:
	$(MAKE) .venv-checked/ndftree .venv-checked/group-test VENV=.venv-checked \
		BUILD="-Csetup-args=-Dchecked=true -Csetup-args=-Db_sanitize=address,undefined"
	PATH="$(abspath .venv-checked)/bin:$$PATH" $(SANITIZED) .venv-checked/bin/pytest -s $(ARGS)

test-aarch64: $(VENV)/group-build
	tools/test_aarch64.sh $(ARGS)

test-windows: $(VENV)/group-cross
	tools/test_windows.sh $(ARGS)

check-macos: $(VENV)/group-cross
	tools/check_macos.sh

# A manylinux wheel in dist, for this Python and this system's glibc or a newer one.
wheel: $(VENV)/group-wheel
	rm -rf build/wheel
	$(VENV)/bin/python -m build --wheel --no-isolation --outdir build/wheel \
		-Csetup-args=-Dopenmp=enabled $(BUILD)
	$(VENV)/bin/auditwheel repair --strip --wheel-dir dist build/wheel/*.whl

wheel-windows: $(VENV)/group-cross
	tools/windows_wheel.sh $(BUILD)

ASV = cd asv_benchmarks && asv machine --yes > /dev/null && asv
bench: $(VENV)/ndftree $(VENV)/group-bench $(VENV)/group-peers
	$(ASV) run --python=same --set-commit-hash $$(git rev-parse HEAD) --show-stderr $(ARGS)

# Runs each benchmark once on tiny data, so its times mean nothing.
bench-check: export NDFTREE_TINY = 1
bench-check: $(VENV)/ndftree $(VENV)/group-bench
	$(ASV) run --python=same --quick --dry-run --launch-method forkserver --show-stderr

# Unlike the targets above, these build each commit in an environment of its own.
BENCH ?= ^estimators
BASE ?= HEAD~1
bench-compare: $(VENV)/group-bench
	$(ASV) continuous --bench '$(BENCH)' --interleave-rounds --factor 1.1 $(ARGS) $(BASE) HEAD

bench-history: $(VENV)/group-bench
	$(ASV) run --bench '$(BENCH)' --skip-existing-successful $(ARGS) HASHFILE:releases.txt
	$(ASV) run --bench '$(BENCH)' --skip-existing-successful $(ARGS) 'HEAD^!'
	$(ASV) publish

bench-site: $(VENV)/group-bench
	$(ASV) publish

clean:
	rm -rf .venv .venv-checked build demo-output

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet "pip>=25.1"

$(VENV)/group-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --group $*
	touch $@

# An editable install, which recompiles on import whatever has changed.
$(VENV)/ndftree: $(VENV)/group-build
	$(VENV)/bin/pip install --quiet --no-build-isolation --editable . \
		-Cbuild-dir=build/$(notdir $(VENV)) -Cinstall-args=--tags=runtime,python-runtime,tests $(BUILD)
	touch $@
