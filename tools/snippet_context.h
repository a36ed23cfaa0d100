// What a snippet in the docs may use without declaring it. See check_docs.py.
#include <stdio.h>
#include <tensor4d.h>

extern Tensor4D *x, *loss;
extern T4Module *net, *generator, *discriminator;
extern T4Optimizer *adam, *g_adam, *d_adam;
extern T4Dataset *data;
extern T4Loader *loader;
extern int64_t total_steps;

T4Module *build(void);
void train_on(Tensor4D *images, Tensor4D *labels);
