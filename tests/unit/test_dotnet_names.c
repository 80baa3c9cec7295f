#include "tests/unit/unit.h"

#include "exporter/runtimes/runtime.h"

static void assert_name(const char *symbol, const char *expected)
{
	g_autofree char *copy = g_strdup(symbol);

	assert_string_equal(runtimes_parse_symbol(copy).function, expected);
}

UNIT_TEST(tiers_overloads_and_instances_share_a_name)
{
	assert_name("void [Shop] Shop.Cart::Add(int32)[QuickJitted]", "Shop.Cart.Add");
	assert_name("uint8[] [Shop] Shop.Cart::Add(string[])", "Shop.Cart.Add");
	assert_name("instance class [System.Runtime]System.Uri [Shop] "
		    "Shop.Cart`2+Line`1[System.Int32[],Shop.Box`1[A+B]]::.ctor(!0)[OptimizedTier1]",
		    "Shop.Cart.Line..ctor");
	assert_name("instance int32 [Shop] Cart::System.IComparable<(A,B)>.CompareTo(object)",
		    "Cart.System.IComparable<(A,B)>.CompareTo");
	assert_name("stub<12> GenerateLookupStub<GenerateLookupStub>",
		    "stub GenerateLookupStub<GenerateLookupStub>");
}

UNIT_TEST(generated_code_is_named_after_its_source)
{
	assert_name("void [a] Cart+<Pay>d__7::MoveNext()", "Cart.Pay");
	assert_name("void [a] Cart+<Lines>d__7::System.IDisposable.Dispose()",
		    "Cart.Lines.System.IDisposable.Dispose");
	assert_name("void [a] Cart+<>c__DisplayClass8_0::<Pay>b__0()", "Cart.Pay.lambda");
	assert_name("void [a] Cart+<>c+<<Pay>b__3_0>d::MoveNext()", "Cart.Pay.lambda");
	assert_name("void [a] Program::<<Main>$>g__Retry|0_1()", "Program.Main.Retry");
	assert_name("void [a] <Module>::.cctor()", "<Module>..cctor");
	assert_name("void [a] Cart+Enumerator::MoveNext()", "Cart.Enumerator.MoveNext");
}

UNIT_TEST(other_symbols_are_kept_whole)
{
	assert_name("wasm[0]::function[3]::add(int)", "wasm[0]::function[3]::add(int)");
	assert_name("py::main:/srv/a.py", "py::main:/srv/a.py");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tiers_overloads_and_instances_share_a_name),
		cmocka_unit_test(generated_code_is_named_after_its_source),
		cmocka_unit_test(other_symbols_are_kept_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
