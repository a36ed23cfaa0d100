# `conformance DIR` compares the operators with reference cases, and `make check` runs it on ours.

PROGRAMS += conformance
SOURCES_conformance := $(wildcard tests/conformance/*.c)
TEST_NEEDS += $(BUILD)/bin/conformance

.PHONY: check-conformance
check: $(if $(ONLY)$(MATCH),,check-conformance)

check-conformance: $(BUILD)/bin/conformance
	@OMP_WAIT_POLICY=passive $< --device $(or $(T4_TEST_DEVICE),cpu) tests/conformance/cases/*
