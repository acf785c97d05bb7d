//! The TOML config file.

#![no_main]

use netcheck_coordinator::config::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::parse(text) {
        Ok(config) => drop((config.naming(), config.silences().unwrap())),
        Err(error) => drop(format!("{error:#}")),
    }
});
