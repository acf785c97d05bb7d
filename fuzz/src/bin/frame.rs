//! A frame, as a request and as the reply to the call that its first byte names.

#![no_main]

use netcheck_proto::calls::*;

fn reply<C: Call>(number: u8, bytes: &[u8]) {
    if u16::from(number) == C::NUMBER {
        let _ = C::decode_reply(bytes);
    }
}

// The assertion fails when a call is added and not listed.
macro_rules! replies {
    ($number:ident, $bytes:ident as $($call:ident),*) => {
        assert_eq!([$($call::NUMBER),*].len(), Request::NUMBERS.len() + AddedRequest::NUMBERS.len());
        $(reply::<$call>($number, $bytes);)*
    };
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let refusals = [Request::decode(bytes).err(), AddedRequest::decode(bytes).err()];
    refusals.into_iter().flatten().for_each(|refusal| drop(refusal.encode()));
    let Some((&number, rest)) = bytes.split_first() else { return };
    replies!(
        number,
        rest as Hello,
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
        Resolve,
        Join,
        PingSlurmd,
        PatientBurst,
        Hail,
        TryPorts,
        AskRoutes,
        ListRdma,
        OpenRdma,
        SendDatagrams,
        CountDatagrams,
        MakeLinks,
        ConnectLinks,
        WriteLinks,
        FillLink,
        FillTcp,
        ListFlows
    );
});
