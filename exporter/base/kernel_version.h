#pragma once

#include <linux/version.h>
#include <stdint.h>

/* The running kernel's upstream version, as KERNEL_VERSION() makes them. */
uint32_t kernel_version(void);
