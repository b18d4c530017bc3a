// "client" waits for a mutex of parking_lot's that "culprit" has. With an argument, that never lets go.
use parking_lot::{const_mutex, Mutex};
use std::thread::{sleep, Builder};
use std::time::Duration;

static CACHE: Mutex<u64> = const_mutex(0);

#[inline(never)]
fn refresh_cache(milliseconds: u64) {
    let mut cache = CACHE.lock();
    sleep(Duration::from_millis(milliseconds));
    *cache += 1;
}

fn main() {
    let milliseconds = if std::env::args().count() > 1 { 1_000_000 } else { 50 };
    let hold = move || loop {
        refresh_cache(milliseconds);
        sleep(Duration::from_millis(2));
    };
    let ask = || loop {
        *CACHE.lock() += 1;
        sleep(Duration::from_millis(1));
    };
    Builder::new().name("culprit".into()).spawn(hold).unwrap();
    let client = Builder::new().name("client".into()).spawn(ask).unwrap();
    println!("ready");
    client.join().unwrap();
}
