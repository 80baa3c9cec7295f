#pragma once

#include "bpf/offcpu/offcpu.h"

/* Fills the probes' table of what it means to block in each of this architecture's system calls. */
void syscalls_classify(__u8 ret_classes[MAX_SYSCALLS]);
