# MindSpore 2.10 needs Python 3.10 to 3.12.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 2 --no-loadscope-reorder
# The quick tests make many small files, which is much faster in memory, if there is a gigabyte.
IN_MEMORY = $(shell df -Pk /dev/shm 2>/dev/null | awk 'NR > 1 && $$4 > 2^20 {print "TMPDIR=/dev/shm"}')

.PHONY: demo quick test lint compat compat-arm

demo: $(VENV)/.demo
	$(BIN)/mindshard convert examples/chat_zh.jsonl --tokenizer demo --seq-length 128 \
		--output out/demo --overwrite
	$(BIN)/mindshard parity out/demo

# Many tests start the command. Each start would compile it where Python writes no bytecode.
quick: $(VENV)/.dev
	$(BIN)/python -m compileall -q converters tools
	$(IN_MEMORY) $(PYTEST) --dist loadgroup -o tmp_path_retention_policy=failed --ignore tests/integration

test: quick
	$(PYTEST) --dist loadfile tests/integration

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Not part of CI, since it downloads gigabytes: see docs/environments.md.
PYTHON310 ?= python3.10
PYTHON39 ?= python3.9
QEMU ?= qemu-aarch64-static
compat: $(if $(ONLY_UPDATES)$(ONLY_TOKENS),,compat-arm)
	$(PYTHON) -m tools.compat.environments --python310 $(PYTHON310) --python39 $(PYTHON39) \
		$(addprefix --checkout ,$(CHECKOUTS)) $(if $(ONLY_UPDATES),--only-updates) \
		$(if $(ONLY_TOKENS),--only-tokens)

compat-arm:
	$(PYTHON) -m tools.compat.arm.hosts --qemu $(QEMU)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e . mindspore==2.10.0 torch==2.13.0
	touch $@

$(VENV)/.dev: setup.cfg tools/mindformers-requirements.txt | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip install -q --no-deps -r tools/mindformers-requirements.txt
	touch $@ $(VENV)/.demo
