# Every target sets up what it needs in .venv. Real data is found through TALLYMEANS_DATA.

PYTHON ?= python3
# SuperKMeans, a peer, has wheels for no later one. Under pyenv, .python-version would hide it.
SUPERKMEANS_PYTHON ?= PYENV_VERSION=3.13 python3.13
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
# The editable install rebuilds changed kernels on import, with the ninja that it finds here.
export PATH := $(BIN):$(PATH)
# These two make OpenBLAS, and so the peers, slower than they need be.
FAIR := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# On an AVX-512 machine, these hold the library, NumPy, OpenBLAS, MKL and faiss to AVX2.
AS_AVX2 := TALLYMEANS_BACKEND=avx2 NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" \
	OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 FAISS_OPT_LEVEL=avx2 FAISS_SIMD_LEVEL=AVX2

.PHONY: demo test sanitize lint compare compare-avx2 compare-scale sweep interrupts bench dist \
	check-arm check-install check-wheel check-versions growth scaling clean

demo: $(VENV)/plot
	"$(BIN)/python" examples/demo.py

test: $(VENV)/dev
	"$(BIN)/python" -m pytest -q -n auto --dist loadgroup

# Builds in a folder of its own, with GCC on Linux. PYTEST_FLAGS picks tests.
sanitize: $(VENV)/dev
	"$(BIN)/python" -m pip install --quiet --no-build-isolation --no-deps --upgrade . \
		--target build/sanitized -Cbuild-dir=build/sanitize -Csetup-args=-Dbounds_checks=true \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false \
		-Csetup-args=-Dbuildtype=plain "-Csetup-args=-Dc_args=-O1 -g1"
	bash .ci/sanitize $(PYTEST_FLAGS)

lint: $(VENV)/dev
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	"$(BIN)/cython-lint" $$(find src -name '*.pyx' -o -name '*.pxd')

compare: $(VENV)/peers $(VENV)/superkmeans/installed
	$(FAIR) "$(BIN)/python" bench/compare.py $(SECTIONS)

compare-avx2: $(VENV)/peers $(VENV)/superkmeans/installed
	$(FAIR) $(AS_AVX2) "$(BIN)/python" bench/compare.py $(SECTIONS)

compare-scale: $(VENV)/peers
	$(FAIR) "$(BIN)/python" bench/scale.py $(SECTIONS)

sweep: $(VENV)/peers
	$(FAIR) "$(BIN)/python" bench/sweep.py $(SECTIONS)

interrupts: $(VENV)/dev
	"$(BIN)/python" bench/interrupts.py

growth: $(VENV)/dev
	$(FAIR) "$(BIN)/python" bench/growth.py

scaling: $(VENV)/dev
	$(FAIR) "$(BIN)/python" bench/scaling.py $(SECTIONS)

bench: $(VENV)/dev
	"$(BIN)/asv" machine --yes
	$(FAIR) "$(BIN)/asv" run $(ASV_FLAGS)

dist: $(VENV)/dev
	"$(BIN)/python" -m build

check-install: $(VENV)/dev
	bash .ci/check-install

check-arm: $(VENV)/dev
	bash .ci/check-arm $(PYTEST_FLAGS)

check-wheel:
	PYTHON="$(PYTHON)" bash .ci/check-wheel

check-versions: $(VENV)/dev
	bash .ci/check-versions $(ENDS)

clean:
	rm -rf $(VENV) .asv build dist

$(VENV)/installed: pyproject.toml
	test -x "$(BIN)/python" || $(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet "pip>=25.1"
	"$(BIN)/python" -m pip install --quiet --group build
	"$(BIN)/python" -m pip install --quiet --no-build-isolation -Cbuild-dir=build/editable -e .
	touch $@

$(VENV)/plot: $(VENV)/installed
	"$(BIN)/python" -m pip install --quiet matplotlib
	touch $@

$(VENV)/dev: $(VENV)/installed
	"$(BIN)/python" -m pip install --quiet --group dev
	touch $@

$(VENV)/peers: $(VENV)/dev
	"$(BIN)/python" -m pip install --quiet --group peers
	touch $@

$(VENV)/superkmeans/installed: $(VENV)/dev
	$(SUPERKMEANS_PYTHON) -m venv $(@D)
	"$(BIN)/python" -m pip --python $(@D)/bin/python install --quiet --group superkmeans
	touch $@
