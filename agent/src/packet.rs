//! The packets that agents send each other.

const MAGIC: [u8; 4] = *b"ncp2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Probe = 1,
    Echo = 2,
    /// Counted and never answered.
    Numbered = 3,
    /// Followed by names, one a line. With none, any agent answers.
    WhereIs = 4,
    /// `number` says which name, and `id` is the control port.
    HereIs = 5,
    /// Opens a TCP exchange of `id` more bytes. It is sent back as the reply, with a `number` of 1
    /// if they came changed.
    Message = 6,
    /// Opens a TCP stream whose bytes are thrown away.
    Bulk = 7,
}

/// The start of every packet; the rest is padding or names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    /// The echo must leave by the interface that the probe came in on.
    pub pinned: bool,
    /// The responder is serving several checks at once.
    pub crowded: bool,
    pub number: u16,
    pub token: u64,
    pub id: u32,
    pub dwell_us: u32,
    pub arrived_on: u32,
    /// The MAC and the port to answer at, by a packet socket.
    pub reply_to: Option<([u8; 6], u16)>,
}

impl Header {
    pub const BYTES: usize = 36;

    pub fn new(kind: Kind, token: u64, id: u32, number: u16) -> Self {
        Self {
            kind,
            pinned: false,
            crowded: false,
            number,
            token,
            id,
            dwell_us: 0,
            arrived_on: 0,
            reply_to: None,
        }
    }

    pub fn encode(&self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..4].copy_from_slice(&MAGIC);
        bytes[4] = self.kind as u8;
        bytes[5] = u8::from(self.pinned) | u8::from(self.crowded) << 1;
        bytes[6..8].copy_from_slice(&self.number.to_be_bytes());
        bytes[8..16].copy_from_slice(&self.token.to_be_bytes());
        bytes[16..20].copy_from_slice(&self.id.to_be_bytes());
        bytes[20..24].copy_from_slice(&self.dwell_us.to_be_bytes());
        bytes[24..28].copy_from_slice(&self.arrived_on.to_be_bytes());
        let (mac, port) = self.reply_to.unwrap_or_default();
        bytes[28..34].copy_from_slice(&mac);
        bytes[34..].copy_from_slice(&port.to_be_bytes());
        bytes
    }

    pub fn decode(packet: &[u8]) -> Option<Self> {
        let (&[kind, flags], rest) = packet.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (number, rest) = rest.split_first_chunk()?;
        let (token, rest) = rest.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (dwell_us, rest) = rest.split_first_chunk()?;
        let (arrived_on, rest) = rest.split_first_chunk()?;
        let (mac, rest) = rest.split_first_chunk()?;
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        let kinds = [
            Kind::Probe,
            Kind::Echo,
            Kind::Numbered,
            Kind::WhereIs,
            Kind::HereIs,
            Kind::Message,
            Kind::Bulk,
        ];
        Some(Self {
            kind: kinds.into_iter().find(|known| *known as u8 == kind)?,
            pinned: flags & 1 != 0,
            crowded: flags & 2 != 0,
            number: u16::from_be_bytes(*number),
            token: u64::from_be_bytes(*token),
            id: u32::from_be_bytes(*id),
            dwell_us: u32::from_be_bytes(*dwell_us),
            arrived_on: u32::from_be_bytes(*arrived_on),
            // An answer to a group address would be a broadcast.
            reply_to: (port != 0 && mac[0] & 1 == 0).then_some((*mac, port)),
        })
    }
}

/// A "where is" query for `names`.
pub fn where_is(nonce: u64, names: &[String]) -> Vec<u8> {
    [&Header::new(Kind::WhereIs, nonce, 0, 0).encode()[..], names.join("\n").as_bytes()].concat()
}

/// Which name of a "where is" query is one of `own`. Case and domains are ignored.
pub fn sought(query: &[u8], own: &[String]) -> Option<u16> {
    let names = str::from_utf8(query.get(Header::BYTES..)?).ok()?;
    if names.is_empty() {
        return Some(0);
    }
    let short = |name| str::split(name, '.').next().unwrap_or_default();
    let is_own = |name| own.iter().any(|own| short(own).eq_ignore_ascii_case(short(name)));
    names.lines().position(is_own)?.try_into().ok()
}

/// What follows the header of a message, over and over. The receiver checks it.
pub static PATTERN: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
    (0..8192u32).map(|place| (place.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect()
});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_header_reads_back_but_never_asks_for_an_answer_to_a_group() {
        let header = Header {
            pinned: true,
            dwell_us: 4,
            arrived_on: 5,
            reply_to: Some(([2; 6], 7818)),
            ..Header::new(Kind::Echo, 2, 3, 1)
        };
        assert_eq!(Header::decode(&header.encode()), Some(header));
        assert_eq!(Header::decode(&header.encode()[..Header::BYTES - 1]), None);
        let to_all = Header { reply_to: Some(([0xff; 6], 7818)), ..header };
        assert_eq!(Header::decode(&to_all.encode()).unwrap().reply_to, None);
    }

    #[test]
    fn a_query_is_answered_only_by_a_node_that_it_names() {
        let query = where_is(7, &["n1".into(), "N2.cluster".into()]);
        assert_eq!(sought(&query, &["n2".into()]), Some(1));
        assert_eq!(sought(&query, &["n10".into()]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn whatever_decodes_encodes_to_the_same_header(kind in 0u8..8, tail: Vec<u8>) {
            let packet = [&MAGIC[..], &[kind], &tail].concat();
            if let Some(header) = Header::decode(&packet) {
                prop_assert_eq!(Header::decode(&header.encode()), Some(header));
            }
        }
    }
}
