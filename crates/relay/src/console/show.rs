//! Numbers, times and states as a person reads them.

use agentcall_core::ledger::{Outcome, Settlement};
use agentcall_core::registry::Flag;
use agentcall_core::time::Timestamp;
use serde::Serialize;

const NOTHING: &str = "–";

pub(super) trait Quantity: Copy {
    fn amount(self) -> Option<f64>;

    /// `12,345`
    fn grouped(self) -> String {
        self.shown(|amount| {
            let digits = format!("{amount:.0}");
            let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
            Vec::from_iter(groups).join(",")
        })
    }

    /// `1 call`, `2 calls`
    fn of(self, noun: &str) -> String {
        format!("{} {noun}{}", self.grouped(), if self.amount() == Some(1.0) { "" } else { "s" })
    }

    /// `12.5k`
    fn compact(self) -> String {
        self.scaled(&[(1e9, "B"), (1e6, "M"), (1e3, "k"), (1.0, "")])
    }

    fn millis(self) -> String {
        match self.amount() {
            Some(0.0) => "<1 ms".to_owned(),
            _ => self.scaled(&[(3.6e6, " h"), (6e4, " min"), (1e3, " s"), (1.0, " ms")]),
        }
    }

    fn byte_size(self) -> String {
        self.scaled(&[(1_048_576.0, " MiB"), (1_024.0, " KiB"), (1.0, " B")])
    }

    fn percent(self) -> String {
        self.scaled(&[(1.0, "%")])
    }

    /// In the first of `units` that it fills, to one decimal place.
    fn scaled(self, units: &[(f64, &str)]) -> String {
        self.shown(|amount| {
            let unit = units.iter().find(|(size, _)| amount >= *size).or(units.last());
            let (size, name) = unit.unwrap_or(&(1.0, ""));
            format!("{}{name}", (amount / size * 10.0).round() / 10.0)
        })
    }

    fn shown(self, show: impl FnOnce(f64) -> String) -> String {
        self.amount().map_or_else(|| NOTHING.to_owned(), show)
    }
}

macro_rules! quantities {
    ($($number:ty),*) => {$(
        impl Quantity for $number {
            fn amount(self) -> Option<f64> {
                Some(self as f64)
            }
        }
    )*};
}
quantities!(u16, u32, u64, usize, f64);

impl<T: Quantity> Quantity for Option<T> {
    fn amount(self) -> Option<f64> {
        self?.amount()
    }
}

pub(super) struct Moment {
    pub(super) machine: String,
    pub(super) exact: String,
    /// `3 min ago`, `in 5 h`
    pub(super) relative: String,
}

impl Moment {
    /// From RFC 3339, as the API's views hold times.
    pub(super) fn new(text: &str, now: Timestamp) -> Self {
        let at = text.parse().unwrap_or(now);
        let minutes = (at.distance(now).as_secs() + 30) / 60;
        let span = match minutes {
            0..60 => format!("{minutes} min"),
            60..2_850 => format!("{} h", (minutes + 30) / 60),
            _ => format!("{} days", (minutes + 720) / 1_440),
        };
        let relative = match minutes {
            0 => "just now".to_owned(),
            _ if at > now => format!("in {span}"),
            _ => format!("{span} ago"),
        };
        Self { machine: text.to_owned(), exact: time(at, "%-d %b %Y, %H:%M:%S"), relative }
    }
}

/// In UTC, by a `strftime` pattern.
pub(super) fn time(at: Timestamp, pattern: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(at.0);
    time.map_or_else(|_| at.to_string(), |time| time.strftime(pattern).to_string())
}

/// A state's name on the wire.
pub(super) fn wire(state: impl Serialize) -> String {
    let name = serde_json::to_value(state).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

/// `payment_required` as `Payment required`.
pub(super) fn word(state: impl Serialize) -> String {
    match &*wire(state) {
        "a2a" => "A2A".to_owned(),
        "mcp" => "MCP".to_owned(),
        "raw" => "HTTP".to_owned(),
        "x402" => "x402".to_owned(),
        name => capitalised(&name.replace('_', " ")),
    }
}

/// One of the API's refusals, which open in lower case and have no full stop.
pub(super) fn sentence(detail: &str) -> String {
    let opens_with_a_name = detail.split(' ').next().is_some_and(|word| word.contains('_'));
    if opens_with_a_name { format!("{detail}.") } else { capitalised(detail) + "." }
}

fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// The style of a badge.
pub(super) trait Tone {
    fn tone(&self) -> &'static str;
}

impl Tone for Outcome {
    fn tone(&self) -> &'static str {
        self.is_success().map_or("plain", |success| if success { "good" } else { "bad" })
    }
}

impl Tone for Settlement {
    fn tone(&self) -> &'static str {
        match self {
            Self::Settled => "good",
            Self::Quoted => "plain",
            Self::Unknown => "warn",
            Self::Refused => "bad",
        }
    }
}

pub(super) trait Score {
    /// Its style and its name.
    fn band(&self) -> (&'static str, &'static str);
}

impl Score for u8 {
    fn band(&self) -> (&'static str, &'static str) {
        match self {
            70.. => ("good", "Trusted"),
            50.. => ("warn", "Take care"),
            _ => ("bad", "Unproven or poor"),
        }
    }
}

pub(super) fn meaning(flag: &Flag) -> &'static str {
    match flag {
        Flag::RepeatedFailures => "Its last three reviews report failure.",
        Flag::CollusionAttempt => "It tried to review a call to its own org in the last 30 days.",
        Flag::ReviewPenalty => "It did not review a call that it made.",
        Flag::RecentlyChanged => "Its endpoint or payee changed in the last 7 days.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_a_person_writes_them() {
        assert_eq!([1_234_567_u64.grouped(), 999_u64.grouped()], ["1,234,567", "999"]);
        assert_eq!([12_500_u64.compact(), 1_u64.of("call")], ["12.5k", "1 call"]);
        let times = [None, Some(0_u64), Some(980), Some(1_240), Some(90_000)];
        assert_eq!(times.map(Quantity::millis), ["–", "<1 ms", "980 ms", "1.2 s", "1.5 min"]);
    }

    #[test]
    fn a_moment_is_told_from_now() {
        let told = |ms| Moment::new(&Timestamp(ms).to_string(), Timestamp(0)).relative;
        let times = [-5_000, -180_000, 86_399_000, 604_799_000];
        assert_eq!(times.map(told), ["just now", "3 min ago", "in 24 h", "in 7 days"]);
    }
}
