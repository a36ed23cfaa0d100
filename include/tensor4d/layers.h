// Ready-made modules, with PyTorch's parameter names and initial values. They are f32 and live on
// the current device. t4_cast_module() gives them another dtype.
//
// Every layer takes `.name`, which replaces its index in a sequential.
#ifndef TENSOR4D_LAYERS_H
#define TENSOR4D_LAYERS_H

#include "elementwise.h"
#include "module.h"
#include "pool.h"
#include "spatial.h"

T4_API_BEGIN

// For the layers that have no other options.
typedef struct {
    const char *name;
} T4LayerOptions;

#define T4_LAYER_OPTIONS(...) T4_OPTIONS(T4LayerOptions, .name = NULL, __VA_ARGS__)
T4LayerOptions t4_layer_defaults(void);

// ---- Containers. They take over their parts; if one is NULL they free the rest and give NULL.

// Runs the layers in turn. They are named "0", "1" and so on, and a fused `.act` takes an index of
// its own, as the activation would in PyTorch.
#define t4_sequential(...) t4_sequential_with(T4_LIST(T4Module *, __VA_ARGS__))
T4Module *t4_sequential_with(int count, T4Module *const *layers);

// Adds a layer at the end. On failure, t4_finish_module() frees the sequential.
bool t4_append(T4Module *sequential, T4Module *layer);

typedef struct {
    T4Module *shortcut; // NULL is the identity or, while there is an error, a part that failed
    T4Activation act;
    double alpha;
    const char *name;
} T4ResidualOptions;

#define T4_RESIDUAL_OPTIONS(...) \
    T4_OPTIONS(T4ResidualOptions, .alpha = T4_DEFAULT_ALPHA, __VA_ARGS__)
T4ResidualOptions t4_residual_defaults(void);

// act(body(x) + shortcut(x)). If the body ends in a convolution, linear layer or norm without an
// activation, that layer adds and activates as it writes its output. The body's members appear as
// the residual's own, and the shortcut is "shortcut", unless t4_named() gave them names.
#define t4_residual(body, ...) t4_residual_with(body, T4_RESIDUAL_OPTIONS(__VA_ARGS__))
T4Module *t4_residual_with(T4Module *body, T4ResidualOptions options);

// ---- Convolution and linear maps: "weight" and "bias"

typedef struct {
    int kernel, stride, dilation, padding, groups; // as for t4_conv()
    int kernels[3], strides[3], dilations[3];      // for each axis, instead, unless all are 0
    int pad_before[3], pad_after[3];               // for each side, on top of `padding`
    int output_padding[3];                         // transposed convolution only
    bool bias;
    T4Activation act;
    double alpha;
    const char *name;
} T4ConvLayerOptions;

// The kernel size comes first.
#define T4_CONV_LAYER_OPTIONS(...)                                                        \
    T4_OPTIONS(T4ConvLayerOptions, .stride = 1, .dilation = 1, .groups = 1, .bias = true, \
               .alpha = T4_DEFAULT_ALPHA, .kernel = __VA_ARGS__)
T4ConvLayerOptions t4_conv_layer_defaults(void); // with a kernel of 1

// t4_conv2d_layer(3, 32, 3, .padding = 1, .act = T4_RELU): channels in, channels out, kernel size.
#define t4_conv1d_layer(in, out, ...) \
    t4_conv_layer_with(1, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
#define t4_conv2d_layer(in, out, ...) \
    t4_conv_layer_with(2, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
#define t4_conv3d_layer(in, out, ...) \
    t4_conv_layer_with(3, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_conv_layer_with(int axes, int64_t in, int64_t out, T4ConvLayerOptions options);

#define t4_conv_transpose1d_layer(in, out, ...) \
    t4_conv_transpose_layer_with(1, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
#define t4_conv_transpose2d_layer(in, out, ...) \
    t4_conv_transpose_layer_with(2, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
#define t4_conv_transpose3d_layer(in, out, ...) \
    t4_conv_transpose_layer_with(3, in, out, T4_CONV_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_conv_transpose_layer_with(int axes, int64_t in, int64_t out,
                                       T4ConvLayerOptions options);

typedef struct {
    bool bias;
    T4Activation act;
    double alpha;
    const char *name;
} T4LinearLayerOptions;

#define T4_LINEAR_LAYER_OPTIONS(...) \
    T4_OPTIONS(T4LinearLayerOptions, .bias = true, .alpha = T4_DEFAULT_ALPHA, __VA_ARGS__)
T4LinearLayerOptions t4_linear_layer_defaults(void);

#define t4_linear_layer(in, out, ...) \
    t4_linear_layer_with(in, out, T4_LINEAR_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_linear_layer_with(int64_t in, int64_t out, T4LinearLayerOptions options);

// A table of `count` rows, "weight", looked up by integer input.
#define t4_embedding_layer(count, size, ...) \
    t4_embedding_layer_with(count, size, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_embedding_layer_with(int64_t count, int64_t size, T4LayerOptions options);

// ---- Norms: "weight" and, but for the RMS norm, "bias"

typedef struct {
    double eps;
    double momentum; // batch norm only
    bool affine;     // whether there are parameters
    T4Activation act;
    double alpha;
    const char *name;
} T4NormLayerOptions;

#define T4_NORM_LAYER_OPTIONS(...)                                               \
    T4_OPTIONS(T4NormLayerOptions, .eps = 1e-5, .momentum = 0.1, .affine = true, \
               .alpha = T4_DEFAULT_ALPHA, __VA_ARGS__)
T4NormLayerOptions t4_norm_layer_defaults(void);

// For [N, C, ...] of any rank. Its buffers are "running_mean", "running_var" and the i64
// "num_batches_tracked".
#define t4_batch_norm_layer(channels, ...) \
    t4_batch_norm_layer_with(channels, T4_NORM_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_batch_norm_layer_with(int64_t channels, T4NormLayerOptions options);

#define t4_group_norm_layer(groups, channels, ...) \
    t4_group_norm_layer_with(groups, channels, T4_NORM_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_group_norm_layer_with(int groups, int64_t channels, T4NormLayerOptions options);

// Over the last axis, of this size. The functions take the shape of several trailing axes.
#define t4_layer_norm_layer(size, ...) \
    t4_layer_norm_layer_with(T4_SHAPE(size), T4_NORM_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_layer_norm_layer_with(T4Shape shape, T4NormLayerOptions options);

#define t4_rms_norm_layer(size, ...) \
    t4_rms_norm_layer_with(T4_SHAPE(size), T4_NORM_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_rms_norm_layer_with(T4Shape shape, T4NormLayerOptions options);

// ---- Activations

typedef struct {
    double alpha;
    const char *name;
} T4ActivationLayerOptions;

#define T4_ACTIVATION_LAYER_OPTIONS(...) \
    T4_OPTIONS(T4ActivationLayerOptions, .alpha = T4_DEFAULT_ALPHA, __VA_ARGS__)
T4ActivationLayerOptions t4_activation_layer_defaults(void);

// Where the layer before it takes `.act`, that is faster.
#define t4_activation_layer(act, ...) \
    t4_activation_layer_with(act, T4_ACTIVATION_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_activation_layer_with(T4Activation act, T4ActivationLayerOptions options);

typedef struct {
    bool beta; // learn the divisor apart from the frequency
    const char *name;
} T4SnakeLayerOptions;

#define T4_SNAKE_LAYER_OPTIONS(...) T4_OPTIONS(T4SnakeLayerOptions, .beta = false, __VA_ARGS__)
T4SnakeLayerOptions t4_snake_layer_defaults(void);

// For [N, C, L]. Its "alpha" and "beta" start at 1.
#define t4_snake_layer(channels, ...) \
    t4_snake_layer_with(channels, T4_SNAKE_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_snake_layer_with(int64_t channels, T4SnakeLayerOptions options);

// Any function of one tensor, such as a gate: t4_function_layer(t4_swiglu).
#define t4_function_layer(function, ...) \
    t4_function_layer_with(#function, function, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_function_layer_with(const char *kind, Tensor4D *(*function)(Tensor4D *x),
                                 T4LayerOptions options);

#define t4_softmax_layer(axis, ...) t4_softmax_layer_with(axis, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_softmax_layer_with(int axis, T4LayerOptions options);

#define t4_log_softmax_layer(axis, ...) \
    t4_log_softmax_layer_with(axis, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_log_softmax_layer_with(int axis, T4LayerOptions options);

// Does nothing in eval mode.
#define t4_dropout_layer(p, ...) t4_dropout_layer_with(p, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_dropout_layer_with(double p, T4LayerOptions options);

// ---- Pooling and shapes

typedef struct {
    int kernel, stride, padding; // as in T4PoolOptions
    int kernels[2], strides[2], paddings[2];
    const char *name;
} T4PoolLayerOptions;

#define T4_POOL_LAYER_OPTIONS(...) \
    T4_OPTIONS(T4PoolLayerOptions, .stride = T4_STRIDE_OF_KERNEL, .kernel = __VA_ARGS__)
T4PoolLayerOptions t4_pool_layer_defaults(void); // with a kernel of 2

// t4_max_pool2d_layer(3, .stride = 2, .padding = 1)
#define t4_max_pool2d_layer(...) t4_max_pool2d_layer_with(T4_POOL_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_max_pool2d_layer_with(T4PoolLayerOptions options);

#define t4_avg_pool2d_layer(...) t4_avg_pool2d_layer_with(T4_POOL_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_avg_pool2d_layer_with(T4PoolLayerOptions options);

#define t4_adaptive_avg_pool2d_layer(height, width, ...) \
    t4_adaptive_avg_pool2d_layer_with(height, width, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_adaptive_avg_pool2d_layer_with(int64_t height, int64_t width, T4LayerOptions options);

// Multiplies the height and the width by a whole factor.
#define t4_upsample_layer(factor, mode, ...) \
    t4_upsample_layer_with(factor, mode, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_upsample_layer_with(int factor, T4Interpolation mode, T4LayerOptions options);

typedef struct {
    T4Shape before, after; // as in T4PadOptions
    T4PadMode mode;
    double value;
    const char *name;
} T4PadLayerOptions;

#define T4_PAD_LAYER_OPTIONS(...) \
    T4_OPTIONS(T4PadLayerOptions, .mode = T4_PAD_CONSTANT, __VA_ARGS__)
T4PadLayerOptions t4_pad_layer_defaults(void);

#define t4_pad_layer(...) t4_pad_layer_with(T4_PAD_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_pad_layer_with(T4PadLayerOptions options);

#define t4_flatten_layer(...) t4_flatten_layer_with(T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_flatten_layer_with(T4LayerOptions options);

// Gives each sample this shape, and leaves the batch axis alone.
#define t4_reshape_layer(shape, ...) t4_reshape_layer_with(shape, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_reshape_layer_with(T4Shape shape, T4LayerOptions options);

#define t4_permute_layer(order, ...) t4_permute_layer_with(order, T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_permute_layer_with(T4Axes order, T4LayerOptions options);

#define t4_identity_layer(...) t4_identity_layer_with(T4_LAYER_OPTIONS(__VA_ARGS__))
T4Module *t4_identity_layer_with(T4LayerOptions options);

// ---- Initializers. Each overwrites a tensor, as t4_fill() does with a constant.

bool t4_init_uniform(Tensor4D *tensor, double low, double high);
bool t4_init_normal(Tensor4D *tensor, double mean, double deviation);

typedef struct {
    double gain;
    bool uniform; // instead of normal, with the same variance
    bool fan_out; // Kaiming only: keep the gradients' variance instead of the activations'
} T4InitOptions;

#define T4_KAIMING_OPTIONS(...) T4_OPTIONS(T4InitOptions, .gain = 1.4142135623730951, __VA_ARGS__)
#define T4_XAVIER_OPTIONS(...) T4_OPTIONS(T4InitOptions, .gain = 1, __VA_ARGS__)
T4InitOptions t4_init_kaiming_defaults(void);
T4InitOptions t4_init_xavier_defaults(void);

// For a weight [out, in, ...]: a variance of gain^2 / fan_in. The default gain suits ReLU.
#define t4_init_kaiming(weight, ...) t4_init_kaiming_with(weight, T4_KAIMING_OPTIONS(__VA_ARGS__))
bool t4_init_kaiming_with(Tensor4D *weight, T4InitOptions options);

// A variance of gain^2 * 2 / (fan_in + fan_out).
#define t4_init_xavier(weight, ...) t4_init_xavier_with(weight, T4_XAVIER_OPTIONS(__VA_ARGS__))
bool t4_init_xavier_with(Tensor4D *weight, T4InitOptions options);

T4_API_END

#endif
