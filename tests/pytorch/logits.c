// For check.py: loads weights into one of the examples' networks, and saves its logits for the
// tensor "inputs", together with the weights as it holds them.
#include "../../bench/bench.h"
#include "../../examples/classify/classify.h"

int main(int argc, char **argv) {
    const char *model = NULL, *weights = NULL, *in = NULL, *out = NULL;
    int classes = 10;
    T4Flag flags[] = {
        T4_FLAG("model", &model, "", .choices = "mnist_cnn|" ARCHITECTURES, .required = true),
        T4_FLAG("classes", &classes, "", .min = 1),
        T4_FLAG("weights", &weights, "", .required = true),
        T4_FLAG("in", &in, "", .required = true),
        T4_FLAG("out", &out, "", .required = true),
        {0},
    };
    T4CommandLine line = t4_parse_flags(argc, argv, flags, .usage = "logits OPTION...");
    if (line.finished)
        return line.exit_status;

    const Architecture *architecture = find_architecture(model);
    T4Module *net = architecture ? architecture->make(classes, 0.1) : mnist_cnn();
    t4_load_weights(net, weights);
    t4_eval(net);
    T4Scope scope = t4_no_grad_begin();
    T4TensorFile *inputs = t4_tensor_file_open(in);
    T4TensorWriter *writer = t4_tensor_writer();
    t4_tensor_writer_add(writer, "logits", t4_forward(net, t4_tensor_file_read(inputs, "inputs")));
    t4_tensor_writer_add_module(writer, "", net);
    bool saved = t4_tensor_writer_save(writer, out);
    t4_tensor_file_close(inputs);
    t4_scope_end(scope);
    t4_free_module(net);
    return saved ? 0 : 1;
}
