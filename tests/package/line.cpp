// Fits a line from C++, where options start from their defaults function instead of a macro.
#include <cstdio>
#include <cstring>
#include <tensor4d.h>

int main() {
    T4Module *line = t4_linear_layer_with(1, 1, t4_linear_layer_defaults());
    T4OptimizerOptions options = t4_sgd_defaults();
    options.lr = 0.1;
    T4Optimizer *sgd = t4_sgd_with(t4_parameters(line), options);

    for (int i = 0; i < 200; i++) {
        T4Scope step = t4_scope_begin();
        Tensor4D *x = t4_randn_with(T4Shape{2, {16, 1}}, t4_tensor_defaults());
        t4_backward(t4_mse_loss(t4_forward(line, x), t4_affine(x, 3, 1)), sgd);
        t4_step(sgd);
        t4_scope_end(step);
    }
    double slope = t4_item(t4_tensor_at(line, "weight"));
    std::printf("slope %.3f\n", slope);
    t4_free_optimizer(sgd);
    t4_free_module(line);
    return fabs(slope - 3) < 1e-3 && std::strcmp(t4_version(), T4_VERSION) == 0 ? 0 : 1;
}
