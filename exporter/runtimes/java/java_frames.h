/* Turns the probes' record of a Java frame into a frame. */
#pragma once

#include "bpf/runtimes/java_layout.h"
#include "exporter/model/frame.h"

#define JAVA_KIND "java"

struct frame *java_symbolize_frame(const struct record_interpreted *head);
