/* embedded_python LIBRARY [ARGUMENT...]: runs the interpreter of a shared build of CPython. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	int (*python_main)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;

	if (!python_main) {
		fprintf(stderr, "embedded_python: %s\n", dlerror() ?: "name a library");
		return 1;
	}
	return python_main(argc - 1, argv + 1);
}
