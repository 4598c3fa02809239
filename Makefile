PYTHON ?= python3
COHORT ?= ../shared/data/thorax
PROTOCOL ?= paper
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-minimum lint bench bench-reconstruction bench-dose gpu-check screenshots study heart-weights detail-weights

demo: $(INSTALLED)
	$(BIN)/conformal-bounds demo --out demo --replace

test: $(INSTALLED)
	.ci/system-packages
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

test-minimum: $(INSTALLED)
	.ci/system-packages
	$(PYTHON) -m venv --clear .venv-minimum
	$(BIN)/uv pip install --quiet --python .venv-minimum --resolution lowest-direct \
	  --requirements pyproject.toml --extra cluster --extra gpu --extra mri --extra scene
	$(BIN)/uv pip freeze --python .venv-minimum >.venv-minimum/pins.txt
	$(BIN)/uv pip install --quiet --python .venv-minimum --constraints .venv-minimum/pins.txt --editable '.[dev]'
	OMP_WAIT_POLICY=passive .venv-minimum/bin/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED) .venv-rtk/.installed
	@$(BIN)/python -m Testing.benchmarks.commands --rtk-python .venv-rtk/bin/python

bench-reconstruction: $(INSTALLED) .venv-rtk/.installed
	$(BIN)/python -m Testing.benchmarks.reconstruction --rtk-python .venv-rtk/bin/python --plot docs/images/speed.png
	$(BIN)/python -m Testing.benchmarks.scaling
	$(BIN)/python -m Testing.benchmarks.growth

study: $(INSTALLED)
	$(BIN)/conformal-bounds commission $(COHORT) --out build/$(PROTOCOL) --protocol $(PROTOCOL)
	$(BIN)/conformal-bounds validate build/$(PROTOCOL) --out build/$(PROTOCOL)-0.1 --replace
	$(BIN)/conformal-bounds validate build/$(PROTOCOL) --out build/$(PROTOCOL)-0.2 --alpha 0.2 --replace

heart-weights: $(INSTALLED)
	NUMBA_NUM_THREADS=1 $(BIN)/python -m Training.heart.train ../shared/data

detail-weights: $(INSTALLED)
	NUMBA_NUM_THREADS=1 $(BIN)/python -m Training.detail.train ../shared/data

gpu-check: $(INSTALLED)
	$(BIN)/python -m Testing.benchmarks.gpu_check

screenshots: demo
	$(BIN)/python -m Testing.benchmarks.panel demo/result --screenshots docs/images

bench-dose: $(INSTALLED) .venv-dose/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m Testing.benchmarks.dose_engines --peer-python .venv-dose/bin/python

$(INSTALLED): pyproject.toml constraints.txt Resources/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q ConformalBoundsLib
	touch $@

# The peers are large and only the benchmarks need them.
.venv-dose/.installed:
	$(PYTHON) -m venv .venv-dose
	.venv-dose/bin/pip install --quiet torch==2.13.0 pydosert==1.5.0 pyRadPlan==0.10.2
	touch $@

.venv-rtk/.installed:
	$(PYTHON) -m venv .venv-rtk
	.venv-rtk/bin/pip install --quiet 'itk-rtk==2.7.*'
	touch $@
