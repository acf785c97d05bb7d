//! A frame, as a request and as the reply to the call that its first byte names.

#![no_main]

use netcheck_proto::calls::*;

fn reply<C: Call>(number: u8, bytes: &[u8]) {
    if u16::from(number) == C::NUMBER {
        let _ = C::decode_reply(bytes);
    }
}

// The match stops compiling when a call is added and not listed.
macro_rules! decode {
    ($bytes:ident as $($call:ident),*) => {
        match Request::decode($bytes) {
            $(Ok(Request::$call(call)) => assert!(Request::decode(&call.encode().unwrap()).is_ok()),)*
            Err(refusal) => drop(refusal.encode()),
        }
        if let [number, rest @ ..] = $bytes {
            $(reply::<$call>(*number, rest);)*
        }
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = AddedRequest::decode(bytes);
    if let [number, rest @ ..] = bytes {
        reply::<Join>(*number, rest);
        reply::<PatientBurst>(*number, rest);
    }
    decode!(
        bytes as Hello,
        Begin,
        EndRun,
        TakeInventory,
        Introduce,
        Probe,
        CountArrivals,
        CountEchoes,
        Ping,
        Locate,
        Relay,
        ArpBurst,
        Broadcast,
        Exchange,
        Resolve
    );
});
