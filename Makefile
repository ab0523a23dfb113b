PYTHON ?= python3
# The release that the project is tested on. `make test TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
# The compiler that its CUDA build brings, which refuses some code that later ones take.
NVRTC := $(if $(filter torch==2.13.0,$(TORCH)),"nvidia-cuda-nvrtc==13.0.*; sys_platform != 'darwin'")
BIN := .venv/bin

.PHONY: demo test quick lint floors

demo: .venv/.product
	$(BIN)/torchentropy demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --durations 10

quick: .venv/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -q -m "not slow"

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lowest versions that pyproject.toml allows. That torch is a download of several GB.
# scikit-learn 1.6 imports its estimator checks only with SCIPY_ARRAY_API set.
floors:
	$(PYTHON) -m venv .venv-floors
	.venv-floors/bin/pip install --quiet --no-compile --editable ".[dev]" \
		$$(grep -oP '"\K[a-z][][\w-]*>=[\d.]+(?=")' pyproject.toml | grep -v hatchling | sed 's/>=/==/')
	SCIPY_ARRAY_API=1 OMP_NUM_THREADS=1 .venv-floors/bin/pytest -n 2 --dist loadfile

.venv/.product: WANTED := --editable ".[formats]"
.venv/.tools: WANTED := --editable ".[dev]" $(NVRTC)
.venv/.product .venv/.tools: pyproject.toml Makefile
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile "$(TORCH)" $(WANTED)
	touch $@
