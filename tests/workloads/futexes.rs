//! futexes-rust MODE: the main thread waits for ever in one way.
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::Duration;

static MUTEX: Mutex<()> = Mutex::new(());
static CONDITION: Condvar = Condvar::new();

/// Brings the condition's counter to 2, the value of a contended mutex.
fn notify_twice() {
    let _guard = MUTEX.lock();
    CONDITION.notify_one();
    CONDITION.notify_one();
}

fn main() {
    let mut guard = MUTEX.lock().unwrap();

    match std::env::args().nth(1).unwrap().as_str() {
        "mutex" => drop(MUTEX.lock()),
        "park" => loop {
            thread::park();
        },
        "condition" => {
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(200));
                notify_twice();
            });
            loop {
                guard = CONDITION.wait(guard).unwrap();
            }
        }
        "timed-condition" => {
            drop(guard);
            notify_twice();
            drop(CONDITION.wait_timeout(MUTEX.lock().unwrap(), Duration::from_secs(1000)));
        }
        _ => std::process::exit(2),
    }
}
