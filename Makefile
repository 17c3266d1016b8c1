PYTHON ?= python3
BIN := .venv/bin
EXTRAS := cluster,bayes,torch,vision,neuro,parquet,docs,dev
PYTEST := pytest --numprocesses 2 --dist worksteal
BENCHMARKS := $(patsubst benchmarks/bench_%.py,bench-%,$(wildcard benchmarks/bench_*.py))

.PHONY: install demo docs pictures test test-lowest lint bench
.NOTPARALLEL:
.PRECIOUS: .peers/%/.installed

# Containers often set this, and then each process that a test starts compiles all of misspec again.
unexport PYTHONDONTWRITEBYTECODE

install: .venv/.installed

.venv/.installed: constraints.txt
.venv-lowest/.installed: .venv-lowest/constraints.txt
.venv/.installed .venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --quiet --constraint $(filter %.txt,$^) --editable ".[$(EXTRAS)]"
	@# lifelines asks for an older pandas than the other tests should run on, and works with this one.
	$(@D)/bin/pip install --quiet --quiet --no-deps lifelines
	touch $@

# Each lower bound becomes a pin, so a bound that names no installable release fails here.
.venv-lowest/constraints.txt: pyproject.toml
	mkdir -p $(@D)
	grep -oE '"[A-Za-z][A-Za-z0-9_-]*>=[0-9.]+' $< | sed 's/"//; s/>=/==/' >$@

demo: install
	$(BIN)/misspec demo

docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo "Open build/site/index.html"

# Runs the manual's pages, and keeps the pictures that their code saves.
pictures: install
	MISSPEC_REDRAW=1 $(BIN)/pytest tests/test_docs.py -k code_blocks

test: install
	$(BIN)/$(PYTEST)

# Old libraries use what their own, newer dependencies have since deprecated.
test-lowest: .venv-lowest/.installed
	.venv-lowest/bin/$(PYTEST) -W ignore::DeprecationWarning

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(BENCHMARKS)

bench-%: install .peers/%/.installed
	PYTHONPATH=.peers/$* $(BIN)/python benchmarks/bench_$*.py

# Each benchmark's peers get a folder of their own, so that their pins cannot disturb .venv or each other.
.peers/%/.installed: benchmarks/peers/%.txt | install
	rm -rf $(@D) && mkdir -p $(@D)
	$(BIN)/pip install --quiet --quiet --no-deps --target $(@D) --requirement $<
	touch $@
