// Is only looked at, never run. It has no standard library, so that it builds quickly.
#![no_std]

pub mod tokens {
    #[inline(always)]
    fn store(sink: &mut u32, value: u32) {
        unsafe { core::ptr::write_volatile(sink, value) }
    }

    #[inline(never)]
    pub fn scan(sink: &mut u32, value: u32) {
        store(sink, value ^ 5)
    }
}
