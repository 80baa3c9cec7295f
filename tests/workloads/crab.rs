//! crab: sorts and counts words until it is killed, on the main thread and on one more.
use std::collections::BTreeMap;

#[inline(never)]
fn count_words(seed: u64) -> usize {
    let mut words: Vec<String> = (0..1000u64)
        .map(|i| format!("{:x}", (seed + i).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52))
        .collect();
    words.sort();
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_insert(0u32) += 1;
    }
    counts.len()
}

#[inline(never)]
fn spin() {
    let mut seed = 1;
    while seed != 0 {
        seed += count_words(seed) as u64;
    }
}

fn main() {
    let other = std::thread::spawn(spin);
    spin();
    other.join().unwrap();
}
