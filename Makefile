PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS := $(patsubst benchmarks/bench_%.py,bench-%,$(wildcard benchmarks/bench_*.py))

.PHONY: install demo test lint bench
.NOTPARALLEL:
.PRECIOUS: .peers/%/.installed

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --quiet --constraint constraints.txt --editable ".[cluster,bayes,torch,vision,neuro,parquet,dev]"
	@# lifelines asks for an older pandas than the other tests should run on, and works with this one.
	$(BIN)/pip install --quiet --quiet --no-deps lifelines
	touch $@

demo: install
	$(BIN)/misspec demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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
