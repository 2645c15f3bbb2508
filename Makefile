# cubist has no wheel for Python 3.15, where installing it takes a C compiler.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
MLSERVER_PYTHON ?= python3.12
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLE := examples/field-app
export SOILCAL_HOME ?= $(CURDIR)/.soilcal

.PHONY: demo serve test lint example constraints benchmark

demo: $(VENV)/has-demo
	$(BIN)/soilcal demo

serve: $(VENV)/has-demo
	$(BIN)/soilcal serve

test: $(VENV)/has-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile $(PYTEST_ARGS)

lint: $(VENV)/has-test node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# The client is generated from this checkout's OpenAPI document, so a change that breaks it fails here.
example: $(VENV)/has-demo $(EXAMPLE)/node_modules/.package-lock.json
	mkdir -p $(EXAMPLE)/generated
	$(BIN)/soilcal openapi > $(EXAMPLE)/generated/openapi.json
	cd $(EXAMPLE) && npm run --silent generate && npm run --silent check && npm run --silent build

$(EXAMPLE)/node_modules/.package-lock.json: $(EXAMPLE)/package.json $(EXAMPLE)/package-lock.json
	cd $(EXAMPLE) && npm ci --no-audit --no-fund

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

constraints: $(VENV)/has-test
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --upgrade \
		--no-header --no-annotate --output-file constraints.txt

# The peers get environments of their own, so that they never become dependencies.
benchmark: .venv-peers/has-peers .venv-mlserver/has-peers
	.venv-peers/bin/python -m benchmarks $(BENCHMARKS)

.venv-peers/has-peers: benchmarks/peers.txt pyproject.toml constraints.txt
	$(MAKE) VENV=.venv-peers .venv-peers/has-test
	.venv-peers/bin/python -m pip install --quiet -c constraints.txt -r $<
	@touch $@

.venv-mlserver/has-peers: benchmarks/peers-mlserver.txt
	$(MLSERVER_PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/python -m pip install --quiet -r $<
	@touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into $(VENV) ..."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or later is needed: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)
