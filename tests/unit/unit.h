/* cmocka, behind the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Declares a case: UNIT_TEST(name) { ... } */
#define UNIT_TEST(name) static void name(void **state __attribute__((unused)))

/* Lists a case that runs between its file's set_up() and tear_down(). */
#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
