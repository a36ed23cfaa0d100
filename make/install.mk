# `make install`, `make uninstall` and `make dist`. docs/installing.md has the details.
#
#   PREFIX=dir    where it will be used from; /usr/local by default
#   LIBDIR=dir    PREFIX/lib by default
#   DESTDIR=dir   a staging folder that goes before both

VERSION := $(shell sed -n 's/.*T4_VERSION "\(.*\)"/\1/p' include/tensor4d/version.h)
ABI := $(basename $(VERSION))
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

$(SHARED_LIBRARY): private T4_LDFLAGS += -Wl,-soname,libtensor4d.so.$(ABI) \
    -Wl,--version-script=make/package/exports.map -Wl,-Bsymbolic-functions

all: $(SHARED_LIBRARY).$(ABI)
$(SHARED_LIBRARY).$(ABI): | $(SHARED_LIBRARY)
	@ln -sf libtensor4d.so $@

# Outside the system's own prefix, programs find the library without ldconfig or LD_LIBRARY_PATH.
RPATH_FLAG := -Wl,-rpath,"$${libdir}"
PRIVATE_LIBS = -fopenmp $(T4_LDLIBS) $(CUDA_LDLIBS) $(MPI_LDLIBS)
sed_text = $(subst |,\|,$(subst &,\&,$(1)))
# $(call configure,FILE,FOLDER)
configure = sed -e 's|@PREFIX@|$(call sed_text,$(PREFIX))|' -e 's|@VERSION@|$(VERSION)|' \
    -e 's|@LIBDIR@|$(call sed_text,$(LIBDIR))|' -e 's|@ABI@|$(ABI)|' \
    -e 's|@RPATH@|$(if $(filter-out /usr,$(PREFIX)),$(RPATH_FLAG))|' \
    -e 's|@PRIVATE_LIBS@|$(strip $(PRIVATE_LIBS))|' make/package/$(1) | \
    install -D -m 644 /dev/stdin '$(2)/$(1)'

TO_PREFIX = $(DESTDIR)$(PREFIX)
TO_LIB = $(DESTDIR)$(LIBDIR)
check_prefix = $(if $(filter /%,$(firstword $(PREFIX))),,$(error PREFIX must be an absolute path))

.PHONY: install uninstall dist
install: all
	@$(check_prefix)
	install -D -t '$(TO_PREFIX)/bin' $(PROGRAMS:%=$(BUILD)/bin/%)
	install -D -m 644 -t '$(TO_PREFIX)/include' include/*.h
	install -D -m 644 -t '$(TO_PREFIX)/include/tensor4d' include/tensor4d/*.h
	install -D -m 644 -t '$(TO_PREFIX)/share/doc/tensor4d' LICENSE
	install -D -m 644 -t '$(TO_LIB)' $(STATIC_LIBRARY)
	install $(SHARED_LIBRARY) '$(TO_LIB)/libtensor4d.so.$(VERSION)'
	ln -sf libtensor4d.so.$(VERSION) '$(TO_LIB)/libtensor4d.so.$(ABI)'
	ln -sf libtensor4d.so.$(ABI) '$(TO_LIB)/libtensor4d.so'
	@$(call configure,tensor4d.pc,$(TO_LIB)/pkgconfig)
	@$(call configure,tensor4d-config.cmake,$(TO_LIB)/cmake/tensor4d)
	@$(call configure,tensor4d-config-version.cmake,$(TO_LIB)/cmake/tensor4d)

uninstall:
	@$(check_prefix)
	rm -f $(PROGRAMS:%='$(TO_PREFIX)/bin/%') '$(TO_PREFIX)/include/tensor4d.h'
	rm -f $(patsubst %,'$(TO_LIB)/libtensor4d.%',a so so.$(ABI) so.$(VERSION))
	rm -f '$(TO_LIB)/pkgconfig/tensor4d.pc'
	rm -rf '$(TO_PREFIX)/include/tensor4d' '$(TO_PREFIX)/share/doc/tensor4d' \
	    '$(TO_LIB)/cmake/tensor4d'

# The archive holds the last commit.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=tensor4d-$(VERSION)/ -o $(BUILD)/tensor4d-$(VERSION).tar.gz HEAD

# `make check-package` installs this build, and uses it as others will. tests/package/from-source
# does the same from the archive and from a clone, and takes two whole builds.
.PHONY: check-package
check-package: all
	+@MAKE='$(MAKE)' tests/package/check
