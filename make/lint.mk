# `make lint` checks the whole project, or only FILES="src/ops/conv.c ...". `make format` formats.

FILES ?= $(wildcard $(shell git ls-files --cached --others --exclude-standard))
FORMATTED = $(filter %.c %.h %.cpp %.cu %.cuh,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
# Headers are checked through the files that include them.
TIDIED = $(filter-out $(NOT_TIDIED),$(filter %.c src/cuda/%.cu tests/cuda_sim/%.cu tests/cuda_sim/%.cpp,$(FILES)))
PYTHON_TOOLS := $(BUILD)/python-tools

.PHONY: lint lint-format lint-tidy lint-includes lint-headers lint-python format
lint: lint-format lint-includes lint-headers lint-python lint-tidy

format:
	clang-format -i $(FORMATTED)

lint-format:
	@$(if $(FORMATTED),clang-format --dry-run --Werror $(FORMATTED))

lint-includes:
	@tools/check-includes

# Each public header stands alone, in strict C and in C++.
lint-headers:
	@$(CC) -std=c11 -Wall -Wextra -Werror -fsyntax-only -x c include/*.h include/*/*.h
	@$(CXX) -std=c++11 -Wall -Wextra -Werror -fsyntax-only -x c++ include/*.h include/*/*.h

# A second make, so that git is asked for the files only when they are wanted.
lint-tidy:
	@$(if $(TIDIED),$(MAKE) --keep-going --output-sync $(TIDIED:%=tidy/%))

tidy/src/cpu/kernels/%: TIDY_FLAGS := -DT4_ISA=baseline -DT4_BITS=32
tidy/tests/%: TIDY_FLAGS := -Itests
# CUDA files are read as the simulation compiles them.
tidy/%.cu tidy/%.cpp: T4_CFLAGS := -x c++ -std=c++17 $(SIM_FLAGS)
tidy/%: FORCE
	@clang-tidy --quiet $* -- $(T4_CPPFLAGS) $(CPPFLAGS) $(T4_CFLAGS) $(TIDY_FLAGS) \
	    -fno-caret-diagnostics

lint-python:
	@$(if $(PYTHON_FILES),$(MAKE) $(PYTHON_TOOLS)/installed && \
	    $(PYTHON_TOOLS)/bin/ruff check --quiet $(PYTHON_FILES) && \
	    $(PYTHON_TOOLS)/bin/ruff format --quiet --diff $(PYTHON_FILES) && \
	    $(PYTHON_TOOLS)/bin/mypy $(filter-out tests/%,$(PYTHON_FILES)))

$(PYTHON_TOOLS)/installed: tools/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
