PYTHON ?= python3
BIN := .venv/bin
pytest = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(1)/pytest -q -n auto --dist loadfile
NEWEST ?= 3.15

.PHONY: demo test test-oldest test-newest lint docs benchmark benchmark-quick

demo: .venv/base ## Analyse the kidney-stone study and write stones.html
	$(BIN)/paribus effect examples/stones.csv --graph examples/stones.dag --treatment treatment \
		--treated open --outcome success --counts patients --report stones.html

test: .venv/dev ## Run the tests, one single-threaded worker to a core
	$(call pytest,$(BIN))

test-oldest: .venv-oldest/ready ## The same with the lowest versions that are declared
	$(call pytest,$(<D)/bin)

test-newest: .venv-newest/ready ## The same with the newest Python, and the newest version of everything
	$(call pytest,$(<D)/bin)

lint: .venv/dev ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev ## Build the manual in build/manual
	$(BIN)/sphinx-build -q -W docs build/manual

benchmark: .venv/bench ## Measure every target; this takes hours, and needs R with grf and MatchIt
	.venv-bench/bin/python -m benchmarks

benchmark-quick: .venv/bench ## The same at a reduced size
	PARIBUS_QUICK=1 .venv-bench/bin/python -m benchmarks

.venv/base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade "pip>=25.1"
	$(BIN)/pip install -q -e .
	$(BIN)/python -m compileall -q src
	touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e ".[distributed,imaging]" --group dev --group docs
	touch $@

# The peers hold back some of our dependencies, so they have an environment of their own.
.venv/bench: .venv/base
	$(PYTHON) -m venv .venv-bench
	$(BIN)/pip --python .venv-bench install -q -e ".[distributed,imaging]" --group peers
	touch $@

.venv-oldest/ready: VERSION = 3.11
.venv-oldest/ready: RESOLUTION = lowest-direct
.venv-newest/ready: VERSION = $(NEWEST)
.venv-newest/ready: RESOLUTION = highest
.venv-%/ready: .venv/base
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(VERSION) $(@D)
	$(BIN)/uv pip install -q --python $(@D) --resolution $(RESOLUTION) -e ".[distributed,imaging]"
	$(BIN)/uv pip install -q --python $(@D) --group test --group docs
	touch $@
