// What the harness's files share.
#ifndef TESTS_RUN_H
#define TESTS_RUN_H

#include "harness.h"

// Makes the folder that holds all scratch folders, and removes it.
bool open_scratch(void);
void close_scratch(void);
// Drops what test_allocate() and scratch_path() gave out.
void release_resources(void);

#endif
