//! A frame, as a request and as the reply to the call that its first byte names.

#![no_main]

use netcheck_proto::calls::Request;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(refusal) = Request::decode(bytes) {
        refusal.encode();
    }
    if let Some((&number, rest)) = bytes.split_first() {
        Request::check_reply(number.into(), rest);
    }
});
