/* What a JVM's tables do not say outright: its flags, and where a Java object has its fields. */
#pragma once

#include "exporter/runtimes/java/jvm.h"

/* A boolean -XX flag, or `fallback` if this version lacks it. */
bool jvm_flag(struct jvm *jvm, const char *name, bool fallback);

/* The offset of a field in a class that the JVM itself knows, such as Thread. Returns 0 if unknown.
 */
uint32_t jvm_field_offset(struct jvm *jvm, const char *class_name, const char *field_name);
