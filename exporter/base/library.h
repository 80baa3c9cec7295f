/* Calls into a library that is loaded only on demand. */
#pragma once

#include <dlfcn.h>

/* `library` is from dlopen(). The function has the type that its header declares. */
#define LIBRARY_FUNCTION(library, function) ((typeof(&(function)))dlsym(library, #function))
