# `make reference` writes the API reference from the headers. `make lint-docs` compiles the C
# snippets of README.md and docs/, and checks their names and links.

.PHONY: reference lint-docs
reference:
	@mkdir -p $(BUILD)
	python3 tools/reference.py > $(BUILD)/reference.md

lint: lint-docs
lint-docs: reference
	@python3 tools/check_docs.py $(CC) -std=c11 -Wall -Wextra -Werror -Wno-unused -Wno-unused-parameter \
	    -Iinclude -Itests
