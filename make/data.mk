# The suite runs the examples that read data, as a user would.
TEST_NEEDS += $(BUILD)/bin/mnist_cnn $(BUILD)/bin/classify

# `make pytorch-check` moves weights between the examples and PyTorch, both ways:
#
#   make pytorch-check PYTHON=venv/bin/python ARGS="--resnet18 model.safetensors"

SOURCES_logits := tests/pytorch/logits.c examples/classify/models.c bench/networks.c

.PHONY: pytorch-check
pytorch-check: $(addprefix $(BUILD)/bin/,logits mnist_cnn)
	@PYTHONPATH=bench/peer $(PYTHON) -B tests/pytorch/check.py --programs $(BUILD)/bin $(ARGS)
