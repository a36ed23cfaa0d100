# `make` builds the libraries and programs into build/. The targets are described in README.md.
#
#   CC=clang        another compiler
#   BUILD=dir       another output folder
#   SANITIZE=1      AddressSanitizer and UndefinedBehaviorSanitizer
#   WERROR=1        warnings are errors

BUILD ?= build
CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g1
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
            -Wundef $(if $(WERROR),-Werror)
T4_CPPFLAGS := -Iinclude -Isrc -D_GNU_SOURCE
T4_CFLAGS := -std=c11 -fopenmp -fPIC -fvisibility=hidden -fno-math-errno $(WARNINGS)
T4_LDFLAGS := -fopenmp
T4_LDLIBS := -lstb -lwebp -lexif -ljansson -lz -lm

ifdef SANITIZE
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
T4_CPPFLAGS += -DT4_UNCACHED
T4_CFLAGS += $(SANITIZERS)
T4_LDFLAGS += $(SANITIZERS)
endif

COMPILE = $(CC) $(T4_CPPFLAGS) $(CPPFLAGS) $(T4_CFLAGS) $(CFLAGS)
LINK = $(CC) $(T4_LDFLAGS) $(LDFLAGS)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

# ---- The library

LIBRARY_OBJECTS := $(call objects,$(filter-out src/cuda/%,$(wildcard src/*/*.c src/layers/*/*.c)))
STATIC_LIBRARY := $(BUILD)/lib/libtensor4d.a
SHARED_LIBRARY := $(BUILD)/lib/libtensor4d.so

# Each CPU kernel is compiled once for each instruction set and precision.
ISAS := baseline $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine 2>/dev/null)),avx2 avx512)
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl \
                    -mprefer-vector-width=512
KERNEL_SOURCES := $(wildcard src/cpu/kernels/*.c)

# On x86 GCC interleaves independent chains of arithmetic only if it is asked to.
INTERLEAVING := $(if $(shell $(CC) --version | grep clang),,-fschedule-insns -fsched-pressure)
$(foreach name,map norm_passes,$(BUILD)/obj/kernels/$(name).%.o): private T4_CFLAGS += $(INTERLEAVING)

define kernel_variant
LIBRARY_OBJECTS += $(KERNEL_SOURCES:src/cpu/kernels/%.c=$(BUILD)/obj/kernels/%.$(1).f$(2).o)
$(BUILD)/obj/kernels/%.$(1).f$(2).o: src/cpu/kernels/%.c $(BUILD)/flags
	@mkdir -p $$(@D)
	$$(call quietly,CC)$$(COMPILE) -ffp-contract=fast $(ISA_FLAGS_$(1)) -DT4_ISA=$(1) -DT4_BITS=$(2) \
	    -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(foreach bits,32 64,$(eval $(call kernel_variant,$(isa),$(bits)))))

# ---- Programs: one for each folder of examples/, and those that make/*.mk add

PROGRAMS := $(notdir $(wildcard examples/*))
$(foreach name,$(PROGRAMS),$(eval SOURCES_$(name) := $(wildcard examples/$(name)/*.c)))

include $(sort $(wildcard make/*.mk))

.PHONY: all clean FORCE
all: $(STATIC_LIBRARY) $(SHARED_LIBRARY) $(PROGRAMS:%=$(BUILD)/bin/%)

clean:
	rm -rf $(BUILD)

# ---- Rules. V=1 shows the commands.

quietly = $(if $(V),,@echo '  $(1) $@' >&2; )

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call quietly,CC)$(COMPILE) -MMD -MP -c $< -o $@

$(STATIC_LIBRARY): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D) && rm -f $@
	$(call quietly,AR)$(AR) rcs $@ $^

$(SHARED_LIBRARY): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(call quietly,LD)$(LINK) -shared $^ $(T4_LDLIBS) $(LDLIBS) -o $@

$(BUILD)/bin/%: $$(call objects,$$(SOURCES_$$*)) $(STATIC_LIBRARY)
	@mkdir -p $(@D)
	$(call quietly,LD)$(LINK) $^ $(T4_LDLIBS) $(LDLIBS) -o $@

# Rewritten only when the flags change, which then rebuilds everything.
FLAGS := $(COMPILE) $(LINK) $(T4_LDLIBS) $(LDLIBS)
$(BUILD)/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(FLAGS)' | cmp -s - $@ || echo '$(FLAGS)' > $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
