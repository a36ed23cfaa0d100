# The test program holds every tests/FOLDER/*.c, and `make check` runs it.
#
#   ONLY=tests/ops/conv.c   builds and runs only these files or folders
#   MATCH=winograd          runs only the tests whose name or file holds one of these words
#
# Another file adds a step with `check: its-target`, and a program that tests run to TEST_NEEDS.

# These folders are programs of their own.
NOT_IN_SUITE := tests/conformance/% tests/cuda_sim/% tests/fuzz/% tests/mpi/% tests/package/% \
    tests/pytorch/%
TEST_SOURCES := $(filter-out $(NOT_IN_SUITE),$(sort $(wildcard tests/*/*.c)))
# Code that tests share: the harness, and any file with a header of the same name.
TEST_SUPPORT := $(filter tests/harness/% $(patsubst %.h,%.c,$(wildcard tests/*/*.h)),$(TEST_SOURCES))

ifdef ONLY
TEST_SOURCES := $(sort $(TEST_SUPPORT) $(filter $(ONLY) $(addsuffix /%,$(ONLY:%/=%)),$(TEST_SOURCES)))
endif

$(BUILD)/obj/tests/%.o: private T4_CPPFLAGS += -Itests

# Always linked anew, since ONLY changes what it holds.
$(BUILD)/bin/tests: $(call objects,$(TEST_SOURCES)) $(STATIC_LIBRARY) FORCE
	@mkdir -p $(@D)
	$(call quietly,LD)$(LINK) $(filter-out FORCE,$^) $$(pkg-config --libs check) $(T4_LDLIBS) \
	    $(LDLIBS) -o $@

.PHONY: check check-suite
check: check-suite

# Tests ask for more threads than there are cores, where a thread that spins holds up the others.
check-suite: $(BUILD)/bin/tests $$(TEST_NEEDS)
	@OMP_WAIT_POLICY=passive $< $(MATCH)
