// Threads that are stuck on each of Rust's locks, beside two that idle with much the same system calls.
use std::sync::{Condvar, Mutex, RwLock};
use std::thread::{park, sleep, Builder};
use std::time::Duration;

static FIRST: Mutex<()> = Mutex::new(());
static SECOND: Mutex<()> = Mutex::new(());
static READ: RwLock<()> = RwLock::new(());
static WRITTEN: RwLock<()> = RwLock::new(());
static QUEUE: Mutex<()> = Mutex::new(());
static HAS_WORK: Condvar = Condvar::new();

fn start(name: &str, body: fn()) {
    Builder::new().name(name.into()).spawn(body).unwrap();
}

fn in_order(one: &Mutex<()>, other: &Mutex<()>) {
    static HOLDERS: Mutex<u32> = Mutex::new(0);
    let _held = one.lock();
    *HOLDERS.lock().unwrap() += 1;
    while *HOLDERS.lock().unwrap() < 2 {
        sleep(Duration::from_millis(1));
    }
    let _never = other.lock();
}

fn main() {
    let _held = (READ.read(), WRITTEN.write());
    HAS_WORK.notify_all();
    HAS_WORK.notify_all();
    start("idler", || drop(HAS_WORK.wait_while(QUEUE.lock().unwrap(), |_| true)));
    start("parked", || loop { park() });
    start("forward", || in_order(&FIRST, &SECOND));
    start("backward", || in_order(&SECOND, &FIRST));
    start("reader", || drop(WRITTEN.read()));
    start("writer", || drop(READ.write()));
    println!("ready");
    sleep(Duration::from_secs(1000));
}
