# `make stylegan` trains a small StyleGAN2 on Fashion-MNIST. Run it again to resume.
#
#   make stylegan ARGS="--arch stylegan3-t --kimg 40" STYLEGAN_OUT=runs/alias-free

SOURCES_bench += examples/stylegan/recipe.c examples/stylegan/trainer.c
TEST_NEEDS += $(BUILD)/bin/stylegan

STYLEGAN_DATA ?= /usr/share/datasets/fashion-mnist
STYLEGAN_OUT ?= runs/stylegan

.PHONY: stylegan
stylegan: $(BUILD)/bin/stylegan
	$< train --data $(STYLEGAN_DATA) --out $(STYLEGAN_OUT) --resume $(ARGS)
