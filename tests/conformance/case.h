// What an operator's adapter sees of a reference case. Any file in this folder can add one:
//
//     OPERATOR(pow) {
//         return t4_pow(input(c, "x"), number(c, "exponent"));
//     }
//
// An adapter runs in a scope. Asking for something that the case lacks is an error, which fails it.
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H

#include "tensor4d.h"

#include <jansson.h>

typedef struct {
    const char *name; // without "in."
    // Gradients are taken at this tensor. An adapter that copies an input into a module puts the
    // module's own leaf here, as a handle that lasts as long as the scope.
    Tensor4D *tensor;
} Input;

typedef struct {
    json_t *attributes;
    int input_count;
    Input *inputs;
} Case;

// NULL, and no error, if there is no such input.
Input *find_input(const Case *c, const char *name);
Tensor4D *optional_input(const Case *c, const char *name);
Tensor4D *input(const Case *c, const char *name);

// ---- Attributes

double number(const Case *c, const char *key);
// `fallback` if it is null or absent.
double number_or(const Case *c, const char *key, double fallback);
int integer(const Case *c, const char *key);
bool truth(const Case *c, const char *key);
// The place of a text among the choices: choice(c, "mode", "nearest", "bilinear").
#define choice(c, key, ...) choice_among(c, key, T4_LIST(const char *, __VA_ARGS__))
int choice_among(const Case *c, const char *key, int count, const char *const *choices);
// A list of whole numbers, as a shape or into an array with room for `capacity`.
T4Shape list(const Case *c, const char *key);
void read_list(const Case *c, const char *key, int *values, int capacity);

// ---- Operators

typedef struct Operator {
    const char *name;
    Tensor4D *(*run)(const Case *c);
    struct Operator *next;
} Operator;

#define OPERATOR(name)                                               \
    static Tensor4D *run_##name(const Case *c);                      \
    __attribute__((constructor)) static void register_##name(void) { \
        static Operator entry = {#name, run_##name, NULL};           \
        register_operator(&entry);                                   \
    }                                                                \
    static Tensor4D *run_##name(const Case *c)
void register_operator(Operator *entry);
// NULL and an error if there is none of that name.
const Operator *find_operator(const char *name);

#endif
