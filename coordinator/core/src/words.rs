//! Numbers and lists as an admin reads them.

use netcheck_proto::hostlist;
use netcheck_proto::inventory::{LinkLayer, Pcie};

use crate::model::{HostId, Record, Transport, Why};
use crate::words;

/// A folded hostlist longer than this is cut short in a sentence; the JSON has every name.
const HOSTLIST_WIDTH: usize = 70;

pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

pub fn thousands(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

pub fn duration(microseconds: u64) -> String {
    let value = microseconds as f64;
    match microseconds {
        ..1000 => format!("{microseconds} µs"),
        1000..10_000 => format!("{:.1} ms", value / 1e3),
        10_000..999_500 => format!("{:.0} ms", value / 1e3),
        999_500..120_000_000 => format!("{} s", (value / 1e5).round() / 10.0),
        120_000_000..7_200_000_000 => format!("{:.0} min", value / 6e7),
        _ => format!("{} h", (value / 3.6e8).round() / 10.0),
    }
}

/// In UTC, to the second.
pub fn time(time: std::time::SystemTime) -> String {
    // A certificate's expiry may lie beyond the year 9999, which cannot be formatted.
    let last = std::time::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(std::time::UNIX_EPOCH, last)).to_string()
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.01 => "<0.01%".into(),
        percent @ ..1.0 => format!("{percent:.2}%"),
        percent @ ..10.0 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

pub fn speed(megabits: u32) -> String {
    if megabits < 1000 {
        format!("{megabits} Mb/s")
    } else {
        format!("{} Gb/s", f64::from(megabits) / 1000.0)
    }
}

/// A measured rate, to three digits.
pub fn rate(megabits: f64) -> String {
    match megabits {
        ..9.95 => format!("{megabits:.1} Mb/s"),
        ..999.5 => format!("{megabits:.0} Mb/s"),
        ..9995.0 => format!("{:.2} Gb/s", megabits / 1e3),
        ..99_950.0 => format!("{:.1} Gb/s", megabits / 1e3),
        _ => format!("{:.0} Gb/s", megabits / 1e3),
    }
}

pub fn link_layer(layer: LinkLayer) -> &'static str {
    match layer {
        LinkLayer::Infiniband => "InfiniBand",
        LinkLayer::Ethernet => "Ethernet",
    }
}

pub fn transport(over: Transport) -> &'static str {
    match over {
        Transport::Tcp => "TCP",
        Transport::Rdma => "RDMA",
    }
}

/// Describes why an interface was left out.
pub fn why(why: Why) -> &'static str {
    match why {
        Why::Ignored => "ignored by the config",
        Why::Tunnel => "a tunnel or an overlay",
        Why::Bmc => "a link to the BMC",
        Why::Internal => "a link that ends inside the host",
        Why::Private => "a bridge for containers or VMs",
        Why::Repeated => "a link with the same address on several nodes",
        Why::Unshared => "on a subnet that leads to no other checked node",
    }
}

/// "x16 at 16 GT/s"
pub fn pcie(Pcie { lanes, megatransfers }: Pcie) -> String {
    match megatransfers {
        0 => format!("x{lanes}"),
        _ => format!("x{lanes} at {} GT/s", f64::from(megatransfers) / 1000.0),
    }
}

/// "a", "a and b", "a, b and c"; past six, how many more.
pub fn list<S: AsRef<str>>(items: impl IntoIterator<Item = S>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > 6 {
        let more = items.split_off(5).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// Names folded into a hostlist that is short enough for a sentence.
pub fn nodes<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names: Vec<S> = names.into_iter().collect();
    let mut shown = names.len();
    loop {
        let folded = hostlist::fold(&names[..shown]);
        if folded.len() <= HOSTLIST_WIDTH || shown == 1 {
            return if shown == names.len() {
                folded
            } else {
                format!("{folded} and {} more", names.len() - shown)
            };
        }
        shown /= 2;
    }
}

/// "; did you mean r1u03n1?", where some name is near enough.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a String>) -> String {
    let typed = typed.to_lowercase();
    let distances =
        known.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    let nearest = distances
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| *distance <= 2.min(typed.len() / 2));
    nearest.map_or(String::new(), |(_, name)| format!("; did you mean {name}?"))
}

/// `singular` for one thing, `plural` for several.
pub fn agree<'a>(number: usize, singular: &'a str, plural: &'a str) -> &'a str {
    if number == 1 { singular } else { plural }
}

/// Text from a node or a file, with nothing left in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if c.is_control() || reorders(c) { '\u{fffd}' } else { c }).collect()
}

pub fn names<'a>(record: &Record, hosts: impl IntoIterator<Item = &'a HostId>) -> String {
    words::nodes(hosts.into_iter().map(|host| record.name(*host)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_keep_about_two_figures() {
        assert_eq!(
            [16, 1540, 97_000, 999_900, 1_520_000, 46_800_000_000].map(duration),
            ["16 µs", "1.5 ms", "97 ms", "1 s", "1.5 s", "13 h"]
        );
        assert_eq!(
            [0.0, 0.00001, 0.0012, 0.031, 0.5].map(percent),
            ["0%", "<0.01%", "0.12%", "3.1%", "50%"]
        );
        assert_eq!(count(1_002_003, "pair"), "1,002,003 pairs");
    }

    #[test]
    fn a_list_that_does_not_fold_is_cut_short() {
        let scattered: Vec<String> = (0..2000).map(|number| format!("n{}", number * 3)).collect();
        let text = nodes(&scattered);
        assert!(text.len() < 90 && text.starts_with("n[0,3,") && text.ends_with(" more"), "{text}");
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("ib\u{1b}[2J\n0"), "ib\u{fffd}[2J\u{fffd}0");
    }
}
