# `make MPI=1` lets programs train on several ranks, with NCCL if CUDA=1 too. docs/several-machines.md
# has the details.
#
#   MPI_CFLAGS, MPI_LIBS   another MPI than the one that pkg-config calls mpi-c

MPI_CFLAGS ?= $(patsubst -I%,-isystem %,$(shell pkg-config --cflags mpi-c 2>/dev/null))
MPI_LIBS ?= $(or $(shell pkg-config --libs mpi-c 2>/dev/null),$(error \
    MPI=1 needs an MPI; install Debian's libopenmpi-dev, or give MPI_CFLAGS and MPI_LIBS))
# The only files that know whether there is an MPI, so that switching compiles no other again.
MPI_OBJECTS := $(call objects,src/dist/job.c src/dist/mpi/link.c tests/dist/job.c)

ifeq ($(MPI),1)
MPI_FLAGS = -DT4_WITH_MPI $(MPI_CFLAGS) $(if $(filter 1,$(CUDA)),-DT4_WITH_NCCL)
MPI_LDLIBS = $(MPI_LIBS) $(if $(filter 1,$(CUDA)),-lnccl)
LIBRARY_OBJECTS += $(call objects,src/dist/mpi/link.c) \
    $(if $(filter 1,$(CUDA)),$(BUILD)/obj/src/dist/mpi/nccl_sums.o)
$(MPI_OBJECTS): private T4_CPPFLAGS += $(MPI_FLAGS)
$(BUILD)/bin/% $(BUILD)/lib/%: private T4_LDLIBS += $(MPI_LDLIBS)
endif

$(MPI_OBJECTS): $(BUILD)/mpi-flags
$(BUILD)/mpi-flags: FORCE
	@mkdir -p $(@D)
	@echo '$(MPI_FLAGS) $(MPI_LDLIBS)' | cmp -s - $@ || echo '$(MPI_FLAGS) $(MPI_LDLIBS)' > $@

tidy/src/dist/mpi/%: TIDY_FLAGS = $(MPI_CFLAGS)

# `make check-mpi` runs programs under Open MPI's mpirun. ARGS="-k hosts" chooses tests.
SOURCES_on_ranks := tests/mpi/on_ranks.c
SOURCES_link_alone := tests/mpi/link_alone.c
MPI_TESTED := $(addprefix $(BUILD)/bin/,on_ranks link_alone mnist_cnn classify stylegan)

.PHONY: check-mpi
check-mpi:
	@$(MAKE) MPI=1 $(MPI_TESTED)
	@OMP_WAIT_POLICY=passive PYTHONPATH=tests/package python3 -B tests/mpi/check.py $(BUILD)/bin $(ARGS)

# `make scaling` measures what a second rank gains. ARGS="resnet18 4" names a workload and the ranks.
.PHONY: scaling
scaling:
	@$(MAKE) MPI=1 $(BUILD)/bin/bench
	@bench/scaling $(BUILD)/bin/bench $(ARGS)
