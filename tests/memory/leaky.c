/*
 * A leak beside a function that allocates and frees a hundred times as much. With PYTHON_MODULE it
 * is an extension, and otherwise a program. Both print "ready".
 */
#ifdef PYTHON_MODULE
#include <Python.h>
#endif
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/workloads/workload.h"

#define SMALL_BYTES ((size_t)1000)

static void *volatile sink;
static _Atomic size_t leaked_bytes;

FRAME void churn(void)
{
	sink = malloc(100 * SMALL_BYTES);
	free(sink);
}

FRAME void keep_entry(void)
{
	sink = malloc(SMALL_BYTES);
	leaked_bytes += SMALL_BYTES;
}

/* Answers each line of its input, which does not block, with how much it has leaked. */
static void serve(void)
{
	char byte;

	churn();
	keep_entry();
	if (read(0, &byte, 1) == 1)
		dprintf(1, "%zu\n", leaked_bytes);
	usleep(2000);
}

static void begin(void)
{
	fcntl(0, F_SETFL, O_NONBLOCK);
	dprintf(1, "ready\n");
}

#ifdef PYTHON_MODULE
static PyObject *call_serve(PyObject *module __attribute__((unused)),
			    PyObject *none __attribute__((unused)))
{
	serve();
	Py_RETURN_NONE;
}

PyMODINIT_FUNC PyInit_leaky(void);

PyMODINIT_FUNC PyInit_leaky(void)
{
	static PyMethodDef methods[] = { { "serve", call_serve, METH_NOARGS, NULL }, {} };
	static PyModuleDef module = { PyModuleDef_HEAD_INIT, .m_name = "leaky",
				      .m_methods = methods };

	begin();
	return PyModule_Create(&module);
}
#else
int main(void)
{
	for (begin();;)
		serve();
}
#endif
