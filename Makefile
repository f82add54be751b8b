PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin
UV := $(BIN)/uv
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate

.PHONY: run test lint lock

run: .venv/.run
	$(BIN)/duebell serve --app examples.hello.app:app --port $(PORT)

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is new in pyproject.toml. `make lock ARGS=--upgrade` moves every pin.
lock: $(UV)
	$(COMPILE) pyproject.toml --all-extras --group dev $(ARGS) -o requirements/dev.txt
	$(COMPILE) --group lambda -c requirements/dev.txt -o infra/duebell_cdk/requirements.txt

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c requirements/dev.txt uv

.venv/.run: pyproject.toml requirements/dev.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -c requirements/dev.txt -e .
	touch $@

.venv/.dev: pyproject.toml requirements/dev.txt | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python -r requirements/dev.txt -e .
	touch $@
