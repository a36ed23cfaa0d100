# `make CUDA=1` adds the CUDA back end. docs/gpu.md has the details.
#
#   NVCC=path          another toolkit
#   CUDA_ARCHS="90"    only these compute capabilities, for a quicker build
#   CUDNN=0, CUDNN=1   without or with cuDNN; by default, with it if its header is installed

CUDA_SOURCES := $(wildcard src/cuda/*.cu src/cuda/kernels/*.cu)
# The one C file that knows whether there is a CUDA back end.
DEVICE_OBJECT := $(call objects,src/tensor/device.c)

ifeq ($(CUDA),1)
NVCC ?= $(or $(shell command -v nvcc),/usr/local/cuda/bin/nvcc)
ifeq ($(shell command -v $(NVCC)),)
$(error CUDA=1 needs nvcc, from the CUDA Toolkit; put it on the PATH or give NVCC=path)
endif
CUDA_HOME ?= $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDNN ?= $(if $(wildcard $(CUDA_HOME)/include/cudnn.h /usr/include/cudnn.h /usr/include/*/cudnn.h),1,0)
IF_CUDNN = $(if $(filter 1,$(CUDNN)),$(1))

# Code for x.0 runs on every x.y. The oldest one's PTX is compiled once, serves as the source of
# them all, and is kept for later cards.
CUDA_ARCHS ?= 75 80 90
PTX := compute_$(firstword $(CUDA_ARCHS))
NVCC_COMPILE := $(NVCC) -std=c++17 -O2 --extended-lambda $(T4_CPPFLAGS) $(CPPFLAGS) \
    $(call IF_CUDNN,-DT4_WITH_CUDNN) -Xcompiler -fPIC,-fvisibility=hidden,-Wall,-Wextra \
    -arch=$(PTX) $(addprefix -code=,$(CUDA_ARCHS:%=sm_%) $(PTX)) \
    $(if $(WERROR),-Werror all-warnings -Xcompiler -Werror) $(NVCCFLAGS)
CUDA_LDLIBS := -L$(CUDA_HOME)/lib64 -Wl,-rpath,$(CUDA_HOME)/lib64 $(call IF_CUDNN,-lcudnn) \
    -lcublas -lcudart -lstdc++

LIBRARY_OBJECTS += $(CUDA_SOURCES:%.cu=$(BUILD)/obj/%.o)
# Set for each target, so that switching CUDA on or off compiles no other C file again.
$(DEVICE_OBJECT): private T4_CPPFLAGS += -DT4_WITH_CUDA
$(BUILD)/bin/% $(BUILD)/lib/%: private T4_LDLIBS += $(CUDA_LDLIBS)

$(BUILD)/obj/%.o: %.cu $(BUILD)/nvcc-flags
	@mkdir -p $(@D)
	$(call quietly,NVCC)$(NVCC_COMPILE) -MMD -MP -c $< -o $@
endif

$(DEVICE_OBJECT): $(BUILD)/cuda-libraries

# Each is rewritten only when its text changes.
$(BUILD)/nvcc-flags: TEXT = $(NVCC_COMPILE)
$(BUILD)/cuda-libraries: TEXT = $(CUDA_LDLIBS)
$(BUILD)/nvcc-flags $(BUILD)/cuda-libraries: FORCE
	@mkdir -p $(@D)
	@echo '$(TEXT)' | cmp -s - $@ || echo '$(TEXT)' > $@

# One command for a machine with a card. STAGES="suite sanitizer" runs only those stages.
SOURCES_gpu_bench := $(wildcard bench/gpu/*.c) $(addprefix examples/stylegan/,recipe.c trainer.c)
.PHONY: gpu-check
gpu-check:
	+@BUILD='$(BUILD)' MAKE='$(MAKE)' tools/gpu-check $(STAGES)

# What can be checked with nvcc and no card.
.PHONY: check-cuda-build
check-cuda-build:
	+@BUILD='$(BUILD)' MAKE='$(MAKE)' tools/check-cuda-build
