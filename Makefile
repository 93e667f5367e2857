# Every target sets up the environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
SETS ?= ../shared/data
DATA ?= $(SETS)/series
TEXTS ?= $(SETS)/text
TREC ?= $(TEXTS)/trec

.PHONY: demo test test-quick test-lowest lint docs pictures gpu qemu
.PHONY: bench bench-classify bench-series bench-panels bench-forecasts bench-text bench-few bench-labelling bench-scaling bench-deploying bench-export bench-features

demo: $(VENV)/.installed
	$(VENV)/bin/python examples/demo.py

test: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest --numprocesses 2 --dist loadfile

test-quick: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pytest --numprocesses 2 --dist loadfile -m 'not slow'

# On the lower bounds in pyproject.toml, without PyTorch. Old matplotlib calls pyparsing by its old names.
test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/python -m pytest --numprocesses 2 --dist loadfile --ignore tests/gpu -k 'not torch' \
		-W ignore::pyparsing.PyparsingDeprecationWarning

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/.installed-dev
	NO_MKDOCS_2_WARNING=1 $(VENV)/bin/mkdocs build --strict --quiet

pictures: $(VENV)/.installed
	$(VENV)/bin/python docs/draw_pictures.py
	$(VENV)/bin/python docs/draw_page.py

# Fails where there is no GPU.
gpu: $(VENV)/.installed-dev
	ECHOWELL_REQUIRE_GPU=1 $(VENV)/bin/python -m pytest tests/gpu
	$(VENV)/bin/python benchmarks/gpu.py $(TREC) $(ARGS)

# Needs gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
qemu: $(VENV)/.installed
	$(VENV)/bin/python benchmarks/export.py $(DATA) --qemu

bench-export: $(VENV)/.installed
	$(VENV)/bin/python benchmarks/export.py $(DATA)

bench: .venv-speed/.installed
	.venv-speed/bin/python benchmarks/speed $(ARGS)

# aeon holds Numba and NumPy back, so the peers get an environment of their own.
bench-classify: .venv-peers/.installed
	.venv-peers/bin/python benchmarks/classify_series.py $(SETS) $(ARGS)

bench-panels: .venv-peers/.installed
	.venv-peers/bin/python benchmarks/panels.py $(SETS) $(ARGS)

bench-forecasts: .venv-forecasts/.installed
	.venv-forecasts/bin/python benchmarks/forecast_tasks.py $(SETS) $(ARGS)

bench-series: .venv-peers/.installed
	.venv-peers/bin/python benchmarks/series.py $(DATA) $(ARGS)

bench-text: $(VENV)/.installed-dev
	$(VENV)/bin/python -m pip install --quiet fasttext-community
	$(VENV)/bin/python benchmarks/text.py $(TEXTS) $(ARGS)

bench-few: .venv-setfit/.installed
	.venv-setfit/bin/python benchmarks/few_labels.py $(TEXTS) $(ARGS)

bench-labelling: .venv-setfit/.installed
	.venv-setfit/bin/python benchmarks/labelling_loop.py $(TEXTS) $(ARGS)

bench-scaling: $(VENV)/.installed-dev
	$(VENV)/bin/python benchmarks/scaling.py --data-dir $(TEXTS) $(ARGS)

bench-deploying: $(VENV)/.installed-dev
	$(VENV)/bin/python benchmarks/deploying.py $(TREC)/train_5500.label $(ARGS)

bench-features: $(VENV)/.installed-dev
	$(VENV)/bin/python benchmarks/features.py $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

.venv-speed/.installed: pyproject.toml benchmarks/speed/requirements.txt
	$(PYTHON) -m venv .venv-speed
	.venv-speed/bin/python -m pip install --quiet --editable . -r benchmarks/speed/requirements.txt
	touch $@

.venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[a-z_-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' > .venv-lowest/bounds.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/bounds.txt \
		--editable '.[dask,serve,tables,tune]' hypothesis mpmath polars pytest pytest-xdist reservoirpy
	touch $@

.venv-peers/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --editable . aeon reservoirpy statsforecast
	touch $@

.venv-forecasts/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-forecasts
	.venv-forecasts/bin/python -m pip install --quiet --editable . pyarrow mlforecast lightgbm chronos-forecasting
	touch $@

.venv-setfit/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-setfit
	.venv-setfit/bin/python -m pip install --quiet --editable . torch==2.13.0 cleanlab setfit
	touch $@
