// A holder and a victim of Rust's Mutex, beside a thread that idles on a Condvar whose count is that of a contended
// mutex.
use std::sync::{Condvar, Mutex};
use std::thread::{sleep, Builder};
use std::time::Duration;

static CACHE: Mutex<u64> = Mutex::new(0);
static QUEUE: Mutex<u64> = Mutex::new(0);
static HAS_WORK: Condvar = Condvar::new();

#[inline(never)]
fn refresh_cache() {
    let mut cache = CACHE.lock().unwrap();
    sleep(Duration::from_millis(50));
    *cache += 1;
}

fn main() {
    HAS_WORK.notify_all();
    HAS_WORK.notify_all();
    let idle = || drop(HAS_WORK.wait_while(QUEUE.lock().unwrap(), |_| true));
    let hold = || loop {
        refresh_cache();
        sleep(Duration::from_millis(5));
    };
    Builder::new().name("idler".into()).spawn(idle).unwrap();
    Builder::new().name("holder".into()).spawn(hold).unwrap();
    println!("ready");
    loop {
        *CACHE.lock().unwrap() += 1;
        sleep(Duration::from_millis(1));
    }
}
