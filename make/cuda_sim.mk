# `make test-cuda-sim` compiles src/cuda for the host against tests/cuda_sim, and runs the suite and
# the reference cases on it. ONLY and MATCH work as for `make check`.
#
# Its programs go to a folder of their own, and share all other objects with the usual build.

SIM := $(BUILD)/cuda-sim
SIM_COMPILE = $(CXX) -std=c++17 $(T4_CPPFLAGS) $(CPPFLAGS) $(SIM_FLAGS) $(CFLAGS) \
    $(or $(SANITIZERS),-fsanitize=alignment -fsanitize-undefined-trap-on-error) \
    -MMD -MP -x c++ -c $< -o $@
SIM_FLAGS := -Itests/cuda_sim/include -DT4_WITH_CUDNN -fno-strict-aliasing -fno-math-errno \
    -Wall -Wextra -Wshadow -Wno-unknown-pragmas -Wno-psabi $(if $(WERROR),-Werror)
sim_objects = $(patsubst %,$(BUILD)/obj/cuda-sim/%.o,$(1))
SIM_RUNTIME := $(call sim_objects,$(wildcard tests/cuda_sim/*.cpp))
# They come before the library, so its own device.o is not linked.
SIM_OBJECTS := $(call sim_objects,src/tensor/device.c $(CUDA_SOURCES)) $(SIM_RUNTIME)
SIM_LINK = $(LINK) $(filter-out FORCE,$^) $(T4_LDLIBS) $(LDLIBS) -lboost_context -lstdc++ -o $@

$(BUILD)/obj/cuda-sim/%.c.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(call quietly,CC)$(COMPILE) -DT4_WITH_CUDA -MMD -MP -c $< -o $@

$(BUILD)/obj/cuda-sim/%.cu.o: %.cu $(BUILD)/flags
	@mkdir -p $(@D)
	$(call quietly,CXX)$(SIM_COMPILE)

$(BUILD)/obj/cuda-sim/%.cpp.o: %.cpp $(BUILD)/flags
	@mkdir -p $(@D)
	$(call quietly,CXX)$(SIM_COMPILE)

$(SIM)/%: $$(call objects,$$(SOURCES_$$*)) $(SIM_OBJECTS) $(STATIC_LIBRARY)
	@mkdir -p $(@D)
	$(call quietly,LD)$(SIM_LINK)

$(SIM)/tests: $$(call objects,$$(TEST_SOURCES)) $(SIM_OBJECTS) $(STATIC_LIBRARY) FORCE
	@mkdir -p $(@D)
	$(call quietly,LD)$(SIM_LINK) $$(pkg-config --libs check)

$(SIM)/mistakes: $(call sim_objects,tests/cuda_sim/mistakes.cu) $(SIM_RUNTIME)
	@mkdir -p $(@D)
	$(call quietly,LD)$(SIM_LINK)

.PHONY: check-cuda-sim sim-suite sim-rest
check-cuda-sim: sim-suite $(if $(ONLY)$(MATCH),,sim-rest)

SIM_RUN := OMP_WAIT_POLICY=passive T4_TEST_DEVICE=cuda
SIM_NEEDS = $(SIM)/tests $(TEST_NEEDS:$(BUILD)/bin/%=$(SIM)/%)
SIM_CASES = $(SIM)/conformance --device cuda tests/conformance/cases/*

# Without the cache each tensor is an allocation of its own, whose bounds the simulation guards.
sim-suite: $$(SIM_NEEDS)
	@$(SIM_RUN) T4_CUDA_UNCACHED=1 $(SIM)/tests $(MATCH)

# The second half runs as programs do by default, with the cache, and takes the cuDNN route.
sim-rest: $(SIM)/mistakes $$(SIM_NEEDS)
	@$(SIM)/mistakes
	@$(SIM_RUN) T4_CUDA_UNCACHED=1 $(SIM_CASES)
	@$(SIM_RUN) T4_CUDNN=1 $(SIM_CASES)
	@$(SIM_RUN) T4_CUDNN=1 $(SIM)/tests tests/cuda/ tests/tensor/replay tests/ops/conv.c
