#include "case.h"

#include <string.h>

Input *find_input(const Case *c, const char *name) {
    for (int i = 0; i < c->input_count; i++)
        if (strcmp(c->inputs[i].name, name) == 0)
            return &c->inputs[i];
    return NULL;
}

Tensor4D *optional_input(const Case *c, const char *name) {
    const Input *found = find_input(c, name);
    return found ? found->tensor : NULL;
}

Tensor4D *input(const Case *c, const char *name) {
    const Input *found = find_input(c, name);
    return found ? found->tensor : t4_fail("there is no tensor in.%s", name);
}

// ---- Attributes

static void expect(bool holds, const char *key, const char *kind) {
    if (!holds)
        t4_fail("attribute \"%s\" is missing, or is not %s", key, kind);
}

double number(const Case *c, const char *key) {
    const json_t *value = json_object_get(c->attributes, key);
    expect(json_is_number(value), key, "a number");
    return json_number_value(value);
}

double number_or(const Case *c, const char *key, double fallback) {
    const json_t *value = json_object_get(c->attributes, key);
    return !value || json_is_null(value) ? fallback : number(c, key);
}

static int whole_number(const json_t *value, const char *key) {
    json_int_t whole = json_integer_value(value);
    expect(json_is_integer(value) && whole == (int)whole, key, "in whole numbers of 32 bits");
    return (int)whole;
}

int integer(const Case *c, const char *key) {
    return whole_number(json_object_get(c->attributes, key), key);
}

bool truth(const Case *c, const char *key) {
    const json_t *value = json_object_get(c->attributes, key);
    expect(json_is_boolean(value), key, "true or false");
    return json_is_true(value);
}

int choice_among(const Case *c, const char *key, int count, const char *const *choices) {
    const char *text = json_string_value(json_object_get(c->attributes, key));
    for (int i = 0; text && i < count; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    expect(false, key, "a known choice");
    return 0;
}

T4Shape list(const Case *c, const char *key) {
    const json_t *values = json_object_get(c->attributes, key);
    expect(json_is_array(values) && json_array_size(values) <= T4_MAX_RANK, key, "a short list");
    T4Shape shape = {0};
    for (; shape.rank < T4_MAX_RANK && json_array_get(values, shape.rank); shape.rank++)
        shape.dims[shape.rank] = whole_number(json_array_get(values, shape.rank), key);
    return shape;
}

void read_list(const Case *c, const char *key, int *values, int capacity) {
    T4Shape shape = list(c, key);
    expect(shape.rank <= capacity, key, "short enough");
    for (int i = 0; i < shape.rank && i < capacity; i++)
        values[i] = (int)shape.dims[i];
}

// ---- Operators

static Operator *operators;

void register_operator(Operator *entry) {
    entry->next = operators;
    operators = entry;
}

const Operator *find_operator(const char *name) {
    for (const Operator *entry = operators; entry; entry = entry->next)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return t4_fail("the operator \"%s\" is unknown", name);
}
