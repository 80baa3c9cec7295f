/* Readable names for .NET's methods, which are the same whichever compiler made the code. */
#pragma once

/*
 * `type` has its namespace, and a + before each nested type. Returns `Shop.Cart.Total`, to be
 * freed. What the C# compiler has generated is named after the method that it came from.
 */
char *dotnet_method_name(const char *type, const char *method);

/* The same for a perf map's symbol, or NULL if it is not one of .NET's. */
char *dotnet_symbol_name(const char *symbol);
