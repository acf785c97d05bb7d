//! One rank of a job that chooses as torchrun and Gloo do: a store on port 29500 of the first node,
//! and then a full mesh between ephemeral ports at the address of each node's own name.
//!
//! Usage: lab-rendezvous FIRST_NODE RANKS

use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;
use std::{env, fs, thread};

const STORE_PORT: u16 = 29500;
const BYTES: usize = 256 << 10;

fn line(stream: &TcpStream) -> Result<String> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(line)
}

/// Tells every rank the addresses of all.
fn store(ranks: usize) -> Result<()> {
    let streams = TcpListener::bind(("0.0.0.0", STORE_PORT))?
        .incoming()
        .take(ranks)
        .collect::<Result<Vec<_>>>()?;
    let all = streams.iter().map(line).collect::<Result<String>>()?.replace('\n', " ");
    streams.iter().try_for_each(|mut stream| writeln!(stream, "{all}"))
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().collect();
    let (first, ranks) =
        (arguments[1].as_str(), arguments[2].parse().expect("the number of ranks"));
    let name = fs::read_to_string("/proc/sys/kernel/hostname")?;
    if name.trim() == first {
        thread::spawn(move || store(ranks));
    }
    let listener = TcpListener::bind((name.trim(), 0))?;
    let mut store = loop {
        match TcpStream::connect((first, STORE_PORT)) {
            Ok(stream) => break stream,
            Err(_) => thread::sleep(Duration::from_millis(50)),
        }
    };
    writeln!(store, "{}", listener.local_addr()?)?;
    let receiving = thread::spawn(move || {
        listener
            .incoming()
            .take(ranks)
            .try_for_each(|stream| stream?.read_exact(&mut vec![0; BYTES]))
    });
    for peer in line(&store)?.split_whitespace() {
        TcpStream::connect(peer)?.write_all(&vec![1; BYTES])?;
    }
    receiving.join().expect("receiving does not panic")?;
    println!("all ranks agree");
    Ok(())
}
