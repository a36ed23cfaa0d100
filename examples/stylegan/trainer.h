// StyleGAN's training step, apart from data and files.
#ifndef STYLEGAN_TRAINER_H
#define STYLEGAN_TRAINER_H

#include "tensor4d.h"

typedef struct {
    T4StyleganConfig net;
    int batch;
    int micro_batch; // the images that go through the networks at once; their gradients add up
    double generator_lr, discriminator_lr;
    double r1_weight;
    double path_weight, mixing; // of the path-length penalty, and the chance of style mixing
    bool augment;
    T4AdaOptions ada;
    double blur;       // in pixels, of what the discriminator sees at first
    bool ramp_average; // lets the average forget the random weights that it starts from
} Recipe;

Recipe small_recipe(T4StyleganArch arch, int size);
Recipe full_recipe(T4StyleganArch arch, int size);
// These follow from the size and the batch.
double full_r1_weight(int size, int batch);
int usual_micro_batch(int size, int batch);
// The images of a batch that each rank gets, and the largest part of those that fits a micro-batch.
int rank_batch(const Recipe *recipe);
int rank_micro_batch(const Recipe *recipe);
bool check_recipe(const Recipe *recipe);

typedef enum { GENERATOR, PATH_LENGTH, DISCRIMINATOR, R1, PHASES } Phase;

typedef struct {
    Recipe recipe;
    T4Module *generator, *average, *discriminator, *ada;
    T4Optimizer *generator_adam, *discriminator_adam;
    Tensor4D *path_mean;
    T4Replay *phases[PHASES];
    double strength; // the host's copy of the augmentation's p, or NaN if it is out of date
} Trainer;

// The trainer must stay where it is. Close it even if this fails.
bool open_trainer(Trainer *trainer, Recipe recipe);
void close_trainer(Trainer *trainer);

// Step number `step`, from 0, on this rank's real images. `labels` is NULL without classes.
bool train_step(Trainer *trainer, int64_t step, Tensor4D *real, Tensor4D *labels);

// These wait for the device. The loss is that of the last step.
double last_loss(const Trainer *trainer, Phase phase);
double augment_strength(Trainer *trainer);

#endif
