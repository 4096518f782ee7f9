PYTHON ?= python3
# An environment of its own, so that these targets never change one that you work in.
VENV ?= build/venv
BIN := $(VENV)/bin
DEMO := $(BIN)/atom-memory
DEMO_DB := build/demo.db

LOWEST := build/lowest
PYTEST := -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-lowest lint

demo: $(VENV)/.test
	rm -f $(DEMO_DB) $(DEMO_DB)-wal $(DEMO_DB)-shm
	$(DEMO) import examples/history.jsonl --db $(DEMO_DB)
	$(DEMO) read "How long do we keep backups?" --tokens 100 --db $(DEMO_DB)
	$(DEMO) read "経費精算の締め切りは？" --tokens 140 --db $(DEMO_DB)
	$(BIN)/python examples/conditions.py

test: $(VENV)/.test
	@# The tests start many processes, which would each compile what they import unless bytecode is written.
	$(BIN)/python -m compileall -q src
	PYTHONDONTWRITEBYTECODE= $(BIN)/python $(PYTEST)

# The same tests, with the lowest version that pyproject.toml allows of each requirement. pip cannot choose those.
test-lowest: $(VENV)/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "uv>=0.14"
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --system-certs --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--compile-bytecode --editable ".[test]"
	$(LOWEST)/bin/python -m compileall -q src
	PYTHONDONTWRITEBYTECODE= $(LOWEST)/bin/python $(PYTEST)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# A stamp, since a failed `venv` leaves its python behind.
$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml $(VENV)/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
