# `make fuzz` gives each file reader ten minutes of libFuzzer under ASan and UBSan. It needs clang
# and its runtime libraries. The suite has a quick, seeded version.

FUZZ_TARGETS ?= idx cifar safetensors checkpoint
FUZZ_SECONDS ?= 600
FUZZ_WORK ?= $(BUILD)/fuzz/work

$(BUILD)/bin/fuzz: private LDFLAGS += -fsanitize=fuzzer
SOURCES_fuzz := tests/fuzz/readers.c tests/io/fuzz_targets.c tests/io/small_run.c
# Only the readers guide the search. Kernels are not the subject, and take long to instrument.
ifdef FUZZING
$(BUILD)/obj/src/data/%.o $(BUILD)/obj/src/io/%.o: private CFLAGS += -fsanitize=fuzzer-no-link
$(BUILD)/obj/kernels/%.o: private CFLAGS += -O0 -fno-sanitize=all
endif

.PHONY: fuzz fuzzer
fuzzer:
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=1 FUZZING=1 CFLAGS="-O1 -g1" \
	    $(BUILD)/fuzz/bin/fuzz

fuzz: fuzzer
	@for target in $(FUZZ_TARGETS); do \
	    folder=$(FUZZ_WORK)/$$target && mkdir -p $$folder/corpus && \
	    FUZZ_TARGET=$$target FUZZ_FOLDER=$$folder $(BUILD)/fuzz/bin/fuzz $$folder/corpus \
	        -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=20 -close_fd_mask=2 \
	        -artifact_prefix=$$folder/ -print_final_stats=1 || exit; \
	done
