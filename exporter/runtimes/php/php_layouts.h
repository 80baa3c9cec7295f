/* Written by php_layouts.sh, from PHP's headers. It holds on x86-64 and on arm64. */
#pragma once

#include "bpf/runtimes/php.h"

static const struct php_layout php_layouts[] = {
	{
		/* 7.4 */
		.api = 20190902,
		.globals_call = 488,
		.code_n_ops = 60,
		.code_ops = 64,
		.code_file = 136,
		.code_first_line = 144,
		.generator_call = 64,
		.generator_delegate = 160,
		.generator_placeholder = 200,
	},
	{
		/* 8.0 */
		.api = 20200930,
		.globals_call = 488,
		.code_n_ops = 68,
		.code_ops = 72,
		.code_file = 144,
		.code_first_line = 152,
		.generator_call = 56,
		.generator_delegate = 152,
		.generator_placeholder = 192,
	},
	{
		/* 8.1 */
		.api = 20210902,
		.globals_call = 488,
		.code_n_ops = 68,
		.code_ops = 72,
		.code_file = 144,
		.code_first_line = 152,
		.generator_call = 56,
		.generator_delegate = 152,
		.generator_placeholder = 184,
	},
	{
		/* 8.2 */
		.api = 20220829,
		.globals_call = 488,
		.code_n_ops = 80,
		.code_ops = 88,
		.code_file = 152,
		.code_first_line = 160,
		.generator_call = 56,
		.generator_delegate = 152,
		.generator_placeholder = 184,
	},
	{
		/* 8.4 */
		.api = 20240924,
		.globals_call = 488,
		.code_n_ops = 96,
		.code_ops = 104,
		.code_file = 168,
		.code_first_line = 176,
		.generator_call = 56,
		.generator_delegate = 152,
		.generator_placeholder = 184,
	},
	{
		/* 8.5 */
		.api = 20250925,
		.globals_call = 512,
		.code_n_ops = 96,
		.code_ops = 104,
		.code_file = 168,
		.code_first_line = 176,
		.generator_call = 56,
		.generator_delegate = 152,
		.generator_placeholder = 184,
	},
};
