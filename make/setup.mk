# The commands that work on a bare machine. Each installs what it lacks, as tools/packages.txt lists
# it, and then starts make again, which can now ask the compiler its questions.

# $(call install,JOBS)
install = CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' tools/install-packages build \
          $(if $(findstring clang,$(CC)),clang) $(if $(filter 1,$(MPI)),mpi) $(1)

SELF_INSTALLING := test test-cuda-sim mnist stylegan
.PHONY: $(SELF_INSTALLING)

# Two of them at once would fight over apt and the build folder. The inner make is still parallel.
ifneq ($(filter $(SELF_INSTALLING),$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

test:
	@$(call install,test)
	@$(MAKE) all check

test-cuda-sim:
	@$(call install,test cuda-sim)
	@$(MAKE) check-cuda-sim

# DATA=dir names a folder of IDX files, and ARGS="--epochs 1" passes options on.
mnist:
	@$(call install,$(if $(DATA),,fashion))
	@$(MAKE) $(BUILD)/bin/mnist_cnn
	$(BUILD)/bin/mnist_cnn --data "$(or $(DATA:~/%=$(HOME)/%),/usr/share/datasets/fashion-mnist)" $(ARGS)
