/* Each case runs in an empty folder of its own, which is the current directory. */
#ifndef TEST_OBSERVE_FILES_H
#define TEST_OBSERVE_FILES_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

int enter_empty_folder(void **state);
int remove_folder(void **state);

#define CASE(name) cmocka_unit_test_setup_teardown(name, enter_empty_folder, remove_folder)

#endif
