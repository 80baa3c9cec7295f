//! A catalogue service: catalog PORT. A connection carries one request, and goes to a pool whose
//! workers share a channel behind a mutex. The reply says when the request began and ended.
//!
//!   find ITEM     reads the index, under its RwLock
//!   reindex MS    holds the write lock for that long, and says "started" and its tid
//!   reserve ITEM  takes from the stock, under its Mutex
//!   restock MS    holds that Mutex likewise

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{mpsc, Arc, Mutex, RwLock};
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const WORKERS: usize = 6;
const ITEMS: u64 = 1024;

#[derive(Default)]
struct Catalog {
    index: RwLock<HashMap<u64, u64>>,
    stock: Mutex<HashMap<u64, u64>>,
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

fn say_started(mut client: &TcpStream) -> io::Result<()> {
    let thread = std::fs::read_link("/proc/thread-self")?;
    let tid = thread.file_name().unwrap().to_string_lossy();
    client.write_all(format!("started {tid}\n").as_bytes())
}

// The tests look for these functions in stacks, so none is inlined.
#[inline(never)]
fn ask_warehouse(ms: u64) -> u64 {
    thread::sleep(Duration::from_millis(ms));
    now() as u64 % 100
}

#[inline(never)]
fn find_item(catalog: &Catalog, item: u64) -> u64 {
    catalog.index.read().unwrap().get(&item).copied().unwrap_or(0)
}

#[inline(never)]
fn reindex(catalog: &Catalog, client: &TcpStream, ms: u64) -> io::Result<u64> {
    let mut index = catalog.index.write().unwrap();
    say_started(client)?;
    let units = ask_warehouse(ms);
    index.extend((0..ITEMS).map(|item| (item, item * units)));
    Ok(ITEMS)
}

#[inline(never)]
fn reserve_item(catalog: &Catalog, item: u64) -> u64 {
    let mut stock = catalog.stock.lock().unwrap();
    let left = stock.entry(item % ITEMS).or_default();
    *left = left.saturating_sub(1);
    *left
}

#[inline(never)]
fn restock(catalog: &Catalog, client: &TcpStream, ms: u64) -> io::Result<u64> {
    let mut stock = catalog.stock.lock().unwrap();
    say_started(client)?;
    let units = ask_warehouse(ms);
    stock.values_mut().for_each(|left| *left += units);
    Ok(stock.len() as u64)
}

fn serve(catalog: &Catalog, mut client: &TcpStream) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(client).read_line(&mut line)?;
    let (command, number) = line.trim().split_once(' ').unwrap_or_default();
    let number = number.parse().unwrap_or(0);
    let start = now();
    let result = match command {
        "find" => find_item(catalog, number),
        "reindex" => reindex(catalog, client, number)?,
        "reserve" => reserve_item(catalog, number),
        "restock" => restock(catalog, client, number)?,
        _ => return Ok(()),
    };
    client.write_all(format!("{start} {} {result}\n", now()).as_bytes())
}

/// One idle worker waits for the channel, and the others wait for the mutex.
#[inline(never)]
fn next_connection(connections: &Mutex<mpsc::Receiver<TcpStream>>) -> Option<TcpStream> {
    connections.lock().unwrap().recv().ok()
}

fn main() -> io::Result<()> {
    let port = std::env::args().nth(1).expect("usage: catalog PORT");
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))?;
    let catalog = Arc::new(Catalog::default());
    let (sender, receiver) = mpsc::channel();
    let receiver = Arc::new(Mutex::new(receiver));
    for number in 0..WORKERS {
        let (catalog, receiver) = (catalog.clone(), receiver.clone());
        thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            while let Some(client) = next_connection(&receiver) {
                if let Err(error) = serve(&catalog, &client) {
                    eprintln!("catalog: {error}");
                }
            }
        })?;
    }
    for client in listener.incoming() {
        sender.send(client?).unwrap();
    }
    Ok(())
}
