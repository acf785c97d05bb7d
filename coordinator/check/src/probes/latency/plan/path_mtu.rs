//! Searches for the largest packet that passes, where full-size ones do not.

use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::Purpose;

use crate::session::order::{Order, Round, close_look};

/// Sizes tried at once: three rounds find any MTU up to 4,900 to the byte, and four any other.
const RUNGS: u32 = 16;
/// Small probes are about this size, and they pass.
const SMALLEST: u16 = 128;
const SEARCHES: usize = 16;

pub fn plan(fabric: &Fabric, causes: &Causes, round: &mut Round) {
    for (_, blame) in causes.blames(fabric.net, &[Symptom::Oversize]).take(SEARCHES) {
        let pairs = blame.pairs.iter().filter_map(|(a, b)| Some((*a, *b, fabric.pair(*a, *b)?)));
        // One pair stands for all. Prefer the one whose search has begun.
        let Some((from, to, pair)) =
            pairs.max_by_key(|(.., pair)| pair.was_tested(Purpose::SizeSearch))
        else {
            continue;
        };
        let Some(lost) = pair.sizes.smallest_lost() else { continue };
        let rung = |size| Order { size, ..close_look(fabric, from, to, Purpose::SizeSearch) };
        round.orders.extend(between(pair.sizes.largest_answered.max(SMALLEST), lost).map(rung));
    }
}

/// Sizes spread evenly above `passes` and below `lost`.
fn between(passes: u16, lost: u16) -> impl Iterator<Item = u16> {
    let step = u32::from(lost.saturating_sub(passes)).div_ceil(RUNGS + 1).max(1);
    (passes..lost).step_by(step as usize).skip(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_mtu_is_found_to_the_byte_in_four_rounds() {
        for mtu in (SMALLEST..u16::MAX).step_by(7) {
            let (mut passes, mut lost) = (SMALLEST, u16::MAX);
            for _ in 0..4 {
                for size in between(passes, lost) {
                    if size <= mtu { passes = size } else { lost = lost.min(size) }
                }
            }
            assert_eq!((passes, lost), (mtu, mtu + 1));
        }
    }
}
