# The small examples, which the tests run.

TEST_NEEDS += $(BUILD)/bin/custom_op $(BUILD)/bin/autoencoder_1d $(BUILD)/bin/dcgan
