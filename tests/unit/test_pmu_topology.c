#include "tests/unit/unit.h"

#include "exporter/sources/pmu/topology.h"

/* Two performance cores with their siblings, of which one is offline, and efficiency cores. */
#define HYBRID_SYSFS "tests/unit/hybrid-sysfs"

UNIT_TEST(the_list_of_online_cpus_may_have_holes)
{
	const bool expected[] = { true, true, false, true, true, true, true, true };
	g_autoptr(GArray) online = g_array_new(false, false, sizeof(bool));
	struct error err;

	assert_int_equal(topology_online_cpus(HYBRID_SYSFS, online, &err), 0);
	assert_int_equal(online->len, G_N_ELEMENTS(expected));
	assert_memory_equal(online->data, expected, sizeof(expected));
}

UNIT_TEST(each_kind_of_core_has_its_own_pmu)
{
	assert_int_equal(topology_hybrid_pmu(HYBRID_SYSFS, 3), 4);
	assert_int_equal(topology_hybrid_pmu(HYBRID_SYSFS, 4), 10);
	assert_int_equal(topology_hybrid_pmu(HYBRID_SYSFS, 8), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_list_of_online_cpus_may_have_holes),
		cmocka_unit_test(each_kind_of_core_has_its_own_pmu),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
