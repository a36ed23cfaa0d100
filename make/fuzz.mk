# `make fuzz` gives each file reader ten minutes of libFuzzer under ASan and UBSan. It needs clang
# and its runtime libraries. The suite has a quick, seeded version.

FUZZ_TARGETS ?= idx cifar safetensors checkpoint
FUZZ_SECONDS ?= 600
FUZZ_WORK ?= $(BUILD)/fuzz/work

# The readers, and the tensors and memory beneath them. The rest comes from the ordinary library.
FUZZED := $(wildcard src/data/*.c src/io/*.c src/tensor/*.c) tests/fuzz/readers.c \
          tests/io/fuzz_targets.c tests/io/small_run.c
FUZZ_CC := clang -std=c11 -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

$(BUILD)/obj/fuzz/%.o: %.c
	@mkdir -p $(@D)
	$(call quietly,CC)$(FUZZ_CC) $(T4_CPPFLAGS) -Itests -DT4_UNCACHED -MMD -MP -c $< -o $@

$(BUILD)/bin/fuzz: $(FUZZED:%.c=$(BUILD)/obj/fuzz/%.o) $(STATIC_LIBRARY)
	@mkdir -p $(@D)
	$(call quietly,LD)$(FUZZ_CC) -fopenmp $^ $(T4_LDLIBS) $(LDLIBS) -o $@

.PHONY: fuzz
fuzz: $(BUILD)/bin/fuzz
	@for target in $(FUZZ_TARGETS); do \
	    folder=$(FUZZ_WORK)/$$target && mkdir -p $$folder/corpus && \
	    FUZZ_TARGET=$$target FUZZ_FOLDER=$$folder $< $$folder/corpus \
	        -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=60 -close_fd_mask=2 \
	        -artifact_prefix=$$folder/ -print_final_stats=1 || exit; \
	done
