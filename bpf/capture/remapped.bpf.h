/*
 * To run from huge pages, a program can copy its code to anonymous memory and move that to where
 * the code was. The copy then has no file, but it still lies among the file's other mappings.
 *
 * This finds that file, and one known address in it. The segments in the file's unwind table then
 * show whether the memory has really replaced code: see unwind_place_copy().
 */
#pragma once

#include "bpf/capture/mappings.bpf.h"

/*
 * The most mappings and gaps that we skip in each direction. Each step is a function, which
 * returns whether to go on. That keeps the loops plain: 6.1 refuses one that clang has laid out to
 * be entered in its middle.
 */
#define REMAPPED_STEPS 8

/* Skips gaps and read-only memory that has no file. */
__noinline int remapped_step_up(__u64 mm, struct maple_cursor *cursor)
{
	if (!cursor)
		return false;
	cursor->address = cursor->last + 1;
	if (!vma_find(mm, cursor))
		return true;

	struct vm_area_struct *vma = (void *)cursor->entry;
	unsigned long flags = BPF_CORE_READ(vma, vm_flags);

	return !vma_loaded_file(vma, flags) && (flags & (VM_READ | VM_WRITE)) == VM_READ;
}

/* Skips gaps, other copies and the file's own mappings, and notes where the first one starts. */
__noinline int remapped_step_down(__u64 mm, __u64 inode, struct maple_cursor *cursor,
				  struct unwind_code *code)
{
	if (!cursor || !code)
		return false;
	cursor->address = cursor->first - 1;
	if (!vma_find(mm, cursor))
		return true;

	struct vm_area_struct *vma = (void *)cursor->entry;
	unsigned long flags = BPF_CORE_READ(vma, vm_flags);
	__u64 its_inode = (__u64)vma_loaded_file(vma, flags);

	if (!its_inode && flags & VM_EXEC)
		return true;
	if (its_inode != inode || flags & VM_WRITE)
		return false;
	/* A small file's code can begin in its first page too, so we keep the lowest. */
	if (!BPF_CORE_READ(vma, vm_pgoff))
		code->offset = cursor->first;
	return true;
}

/*
 * Takes an executable mapping that has no file. If it may be a copy, gives `code` its file and a
 * landmark, and returns a mapping of that file. A JIT compiler's writable memory costs only three
 * reads.
 */
static __always_inline struct vm_area_struct *
remapped_find(__u64 mm_address, struct maple_cursor *cursor, struct unwind_code *code)
{
	struct vm_area_struct *vma = (void *)cursor->entry;
	struct mm_struct *mm = (void *)mm_address;
	__u64 first_code = BPF_CORE_READ(mm, start_code);
	bool is_program = code->end > first_code && code->start < BPF_CORE_READ(mm, end_code);

	if (!is_program && BPF_CORE_READ(vma, vm_flags) & VM_WRITE)
		return NULL;
	for (int i = 0; i < REMAPPED_STEPS && remapped_step_up(mm_address, cursor); i++)
		;

	struct vm_area_struct *above = (void *)cursor->entry;
	struct inode *inode = vma_loaded_file(above, BPF_CORE_READ(above, vm_flags));

	if (!inode)
		return NULL;
	if (!is_program) {
		cursor->first = code->start;
		for (int i = 0; i < REMAPPED_STEPS &&
				remapped_step_down(mm_address, (__u64)inode, cursor, code);
		     i++)
			;
	} else if (cursor->first < BPF_CORE_READ(mm, end_data)) {
		code->offset = first_code;
	}
	if (!code->offset)
		return NULL;

	code->key = file_key(inode);
	code->landmark = is_program ? UNWIND_FIRST_CODE : UNWIND_FILE_START;
	code->file_start = BPF_CORE_READ(above, vm_start);
	code->file_end = BPF_CORE_READ(above, vm_end);
	return above;
}

/*
 * Takes a cursor from vma_find(), and may move it. If it is not at code, returns NULL. Otherwise
 * fills `ret`, and returns a mapping of the code's file, or the code's own if it has no file.
 */
static __always_inline struct vm_area_struct *mapping_read(__u64 mm, struct maple_cursor *cursor,
							   struct unwind_code *ret)
{
	struct vm_area_struct *vma = (void *)cursor->entry;

	if (!vma_code(cursor->entry, ret))
		return NULL;
	return ret->key ? vma : remapped_find(mm, cursor, ret) ?: vma;
}

/* Finds the file offset of remapped code, if its file has an unwind table. */
__noinline int remapped_place(struct unwind_code *code)
{
	if (!code)
		return 0;

	__u64 key = code->key;
	void *table = bpf_map_lookup_elem(&tables, &key);
	const union unwind_block *first = table ? map_element(table, 0) : NULL;

	if (first)
		unwind_place_copy(code, first);
	return 0;
}
