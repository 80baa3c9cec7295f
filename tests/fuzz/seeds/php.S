/* What marks a file as PHP 8.2. */
	.globl execute_ex, zend_execute_ex, executor_globals, zend_get_executed_filename_ex

	.text
execute_ex:
zend_get_executed_filename_ex:
	.long 152
	.size execute_ex, 4
	.size zend_get_executed_filename_ex, 4

	.section .rodata
	.asciz "API20220829,NTS"

	.data
zend_execute_ex:
executor_globals:
	.quad 0
