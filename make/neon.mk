# NEON on an x86 Debian machine. `make compile-neon` compiles the CPU back end for AArch64, and
# `make test-neon` cross-compiles everything and runs the suite under qemu-user.

NEON := $(abspath $(BUILD))/neon
NEON_LIBRARIES := $(NEON)/root/usr/lib/aarch64-linux-gnu
NEON_MAKE = $(MAKE) BUILD=$(NEON) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=$(NEON_LIBRARIES)

.PHONY: compile-neon test-neon cpu-objects
cpu-objects: $(filter $(BUILD)/obj/kernels/% $(BUILD)/obj/src/cpu/%,$(LIBRARY_OBJECTS))

compile-neon:
	@tools/install-packages neon
	+@$(NEON_MAKE) cpu-objects

$(NEON)/root:
	tools/unpack-arm-libraries $@.new && mv $@.new $@

# Tests start the programs that lie beside them, so scripts there start the emulator.
test-neon: $(NEON)/root
	@tools/install-packages test neon qemu
	+@PKG_CONFIG_SYSROOT_DIR=$< PKG_CONFIG_LIBDIR=$(NEON_LIBRARIES)/pkgconfig $(NEON_MAKE) \
	    CPPFLAGS=-isystem$</usr/include LDFLAGS=-L$(NEON_LIBRARIES) \
	    $(addprefix $(NEON)/bin/,tests $(PROGRAMS))
	@mkdir -p $(NEON)/run && cp $(NEON)/bin/tests $(NEON)/run
	@for name in $(PROGRAMS); do \
	    printf '#!/bin/sh\nexec %s %s "$$@"\n' '$(QEMU)' $(NEON)/bin/$$name > $(NEON)/run/$$name; \
	    chmod +x $(NEON)/run/$$name; \
	done
	OMP_WAIT_POLICY=passive $(NEON)/run/conformance tests/conformance/cases/*
	OMP_WAIT_POLICY=passive $(QEMU) $(NEON)/run/tests $(MATCH)
