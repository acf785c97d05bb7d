//! When an unsteady fault is active.

use std::fmt;

use fastrand::Rng;

/// Microseconds since the check started.
pub type Moment = i64;

pub const MILLISECOND: Moment = 1000;
pub const SECOND: Moment = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Starts { at: Moment },
    Stops { at: Moment },
    Once { at: Moment, lasts: Moment },
    Flaps { first: Moment, lasts: Moment, pause: Moment },
}

impl Timing {
    /// Draws a timing. Most first change within `span` of the check's start.
    pub fn draw(span: Moment, rng: &mut Rng) -> Self {
        let at = rng.i64(0..span);
        let lasts = rng.i64(100..=600) * MILLISECOND;
        match rng.u32(..16) {
            0..4 => Self::Starts { at },
            4..6 => Self::Stops { at },
            // A check that meets a fault runs longer, so it can see the fault stop after `span`.
            6..8 => Self::Stops { at: rng.i64(span..span + 2 * SECOND) },
            8..12 => Self::Once { at, lasts },
            12 => Self::Once { at: -rng.i64(0..lasts * 3 / 2), lasts },
            _ => {
                let [lasts, pause] = [(); 2].map(|()| rng.i64(20..=400) * MILLISECOND);
                Self::Flaps { first: at - (lasts + pause) * rng.i64(0..3), lasts, pause }
            }
        }
    }

    /// How often the fault has come or gone by `now`.
    pub fn changes(self, now: Moment) -> u32 {
        match self {
            Self::Starts { at } => u32::from(now >= at),
            Self::Stops { at } => 1 + u32::from(now >= at),
            Self::Once { at, lasts } => u32::from(now >= at) + u32::from(now >= at + lasts),
            Self::Flaps { first, .. } if now < first => 0,
            Self::Flaps { first, lasts, pause } => {
                let (since, period) = (now - first, lasts + pause);
                2 * (since / period) as u32 + 1 + u32::from(since % period >= lasts)
            }
        }
    }

    pub fn is_on(self, now: Moment) -> bool {
        self.changes(now) % 2 == 1
    }

    /// Whether the check can see the fault for less than a second.
    pub fn is_brief(self) -> bool {
        match self {
            Self::Stops { at } => at <= SECOND,
            Self::Once { lasts, .. } => lasts < SECOND,
            Self::Starts { .. } | Self::Flaps { .. } => false,
        }
    }
}

impl fmt::Debug for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ms = |moment: Moment| format!("{:.1} ms", moment as f64 / MILLISECOND as f64);
        match *self {
            Self::Starts { at } => write!(f, "from {}", ms(at)),
            Self::Stops { at } => write!(f, "until {}", ms(at)),
            Self::Once { at, lasts } => write!(f, "from {} to {}", ms(at), ms(at + lasts)),
            Self::Flaps { first, lasts, pause } => {
                write!(f, "from {}, {} on and {} off", ms(first), ms(lasts), ms(pause))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flap_changes_twice_in_each_period() {
        let flaps = Timing::Flaps { first: -10, lasts: 20, pause: 30 };
        assert_eq!([-11, -10, 9, 10, 39, 40].map(|now| flaps.changes(now)), [0, 1, 1, 2, 2, 3]);
    }
}
