# `bench step WORKLOAD` times one side. `make bench` compares both, and needs a Python with PyTorch:
#
#   make bench PYTHON=venv/bin/python ARGS="mnist_cnn lenet --rounds 5 --compile"

PROGRAMS += bench
SOURCES_bench := $(wildcard bench/*.c)
TEST_NEEDS += $(BUILD)/bin/bench
PYTHON ?= python3

.PHONY: bench
bench: $(BUILD)/bin/bench
	@$(PYTHON) bench/compare.py --bench $< $(ARGS)
