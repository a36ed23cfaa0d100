# `make sweep` times every operation beside PyTorch. SWEEP_FLAGS="--seed 3" goes to the script.
# Our side calls the operations through the adapters of `conformance`.

PYTHON ?= python3
SOURCES_sweep := $(wildcard bench/sweep/*.c) \
    $(filter-out %/main.c %/judge.c,$(wildcard tests/conformance/*.c))

.PHONY: sweep
sweep: $(BUILD)/bin/sweep
	$(PYTHON) bench/sweep/sweep.py --program $< $(SWEEP_FLAGS)
