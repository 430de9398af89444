//! Holds a payload against the conventions that its target has declared.

use std::borrow::Cow;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Withheld;
use crate::endpoint::{Endpoint, PayloadSchema};
use crate::json;
use crate::name::excerpt;

const MOST_REPORTED: usize = 100;
/// The ways of writing a date that can be told apart.
const DATE_SHAPES: [&str; 8] = [
    "YYYY-MM-DD",
    "YYYY/MM/DD",
    "DD/MM/YYYY",
    "MM/DD/YYYY",
    "DD-MM-YYYY",
    "MM-DD-YYYY",
    "DD.MM.YYYY",
    "MM.DD.YYYY",
];

/// The answer to a payload that clashes. It is not forwarded, and never converted.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Clash {
    error: &'static str,
    pub detail: String,
    message: &'static str,
    explanation: &'static str,
    mismatches: Vec<Mismatch>,
    #[schemars(with = "serde_json::Value")]
    suggested_payload: Box<RawValue>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Mismatch {
    field: String,
    caller_value: String,
    receiver_expects: String,
    correction: String,
    #[serde(skip)]
    replacement: Option<String>,
}

pub(super) fn check(target: &Endpoint, payload: &RawValue) -> Result<(), Withheld> {
    let Some(schema) = &target.payload_schema else { return Ok(()) };
    let json = payload.get();
    let (mut mismatches, mut suggested, mut copied) = (Vec::new(), String::new(), 0);
    let mut key = Cow::Borrowed("");
    for span in strings(json) {
        let text = json::text(&json[span.clone()]).unwrap_or_default();
        if json[span.end..].trim_start().starts_with(':') {
            key = text;
            continue;
        }
        let is_field = json[..span.start].trim_end().ends_with(':');
        let unit = if is_field { unit_mismatch(schema, &key, &text) } else { None };
        let Some(mismatch) = unit.or_else(|| date_mismatch(schema, &key, &text)) else { continue };
        if let Some(replacement) = &mismatch.replacement {
            suggested += &json[copied..span.start];
            suggested += &serde_json::Value::from(&**replacement).to_string();
            copied = span.end;
        }
        mismatches.push(mismatch);
        if mismatches.len() == MOST_REPORTED {
            break;
        }
    }
    let Some(first) = mismatches.first() else { return Ok(()) };
    Err(Withheld::Clash(Box::new(Clash {
        error: "schema_mismatch",
        detail: format!(
            "the call was not sent: `{}` is {:?} where this agent expects {}. {}",
            first.field, first.caller_value, first.receiver_expects, first.correction
        ),
        message: "The payload does not follow this agent's payload_schema.",
        explanation: "suggested_payload has the agent's units and date format, and your numbers \
                      unchanged. Convert those, then call again.",
        mismatches,
        suggested_payload: RawValue::from_string(suggested + &json[copied..])
            .expect("only whole strings were replaced"),
    })))
}

/// Where each string of valid JSON lies, with its quotes. A scan has no depth to run out of.
fn strings(json: &str) -> impl Iterator<Item = Range<usize>> {
    let mut bytes = json.bytes().enumerate();
    std::iter::from_fn(move || {
        let (start, _) = bytes.find(|(_, byte)| *byte == b'"')?;
        loop {
            match bytes.next()? {
                (_, b'\\') => _ = bytes.next(),
                (end, b'"') => return Some(start..end + 1),
                _ => {}
            }
        }
    })
}

fn unit_mismatch(schema: &PayloadSchema, key: &str, value: &str) -> Option<Mismatch> {
    let (expected, what) = match key {
        "currency" => (&schema.currency, "amounts"),
        "date_format" => (&schema.date_format, "dates"),
        "quantity_unit" => (&schema.quantity_unit, "quantities"),
        "weight_unit" => (&schema.weight_unit, "weights"),
        _ => return None,
    };
    let expected = expected.as_ref().filter(|it| !it.eq_ignore_ascii_case(value.trim()))?;
    Some(Mismatch {
        field: key.to_owned(),
        caller_value: excerpt(value),
        receiver_expects: expected.clone(),
        correction: format!("Convert the {what} to {expected}, and set `{key}` to match."),
        replacement: Some(expected.clone()),
    })
}

fn date_mismatch(schema: &PayloadSchema, key: &str, value: &str) -> Option<Mismatch> {
    let expected = schema.date_format.as_ref().filter(|_| value.len() == DATE_SHAPES[0].len())?;
    let upper = expected.to_ascii_uppercase();
    let shape = if upper.starts_with("ISO") { DATE_SHAPES[0] } else { &upper };
    if !DATE_SHAPES.contains(&shape) || read_date(value, shape).is_some() {
        return None;
    }
    let mut readings: Vec<_> = DATE_SHAPES.iter().filter_map(|it| read_date(value, it)).collect();
    readings.dedup();
    let replacement = match readings[..] {
        [] => return None,
        [[year, month, day]] => {
            Some(shape.replace("YYYY", year).replace("MM", month).replace("DD", day))
        }
        // Only the caller knows which number is the month.
        _ => None,
    };
    Some(Mismatch {
        field: excerpt(key),
        caller_value: value.to_owned(),
        receiver_expects: expected.clone(),
        correction: format!("Write the date as {}.", replacement.as_deref().unwrap_or(shape)),
        replacement,
    })
}

/// The year, month and day, if `text` is a date in this shape.
fn read_date<'a>(text: &'a str, shape: &str) -> Option<[&'a str; 3]> {
    let fits = text.bytes().zip(shape.bytes()).all(|(byte, wanted)| {
        if wanted.is_ascii_alphabetic() { byte.is_ascii_digit() } else { byte == wanted }
    });
    let piece = |name: &str| text.get(shape.find(name)?..)?.get(..name.len());
    let [year, month, day] = [piece("YYYY")?, piece("MM")?, piece("DD")?];
    (fits && ("01"..="12").contains(&month) && ("01"..="31").contains(&day))
        .then_some([year, month, day])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fields that clash, and the suggested payload.
    fn clash(date_format: &str, payload: &str) -> Option<(Vec<String>, String)> {
        let payload_schema = Some(PayloadSchema {
            currency: Some("EUR".to_owned()),
            date_format: Some(date_format.to_owned()),
            ..PayloadSchema::default()
        });
        let target = Endpoint { payload_schema, ..Endpoint::default() };
        let Err(Withheld::Clash(clash)) = check(&target, serde_json::from_str(payload).unwrap())
        else {
            return None;
        };
        let fields = clash.mismatches.into_iter().map(|mismatch| mismatch.field).collect();
        Some((fields, clash.suggested_payload.to_string()))
    }

    #[test]
    fn units_and_dates_clash_at_any_depth() {
        let payload = r#"{"a\"": [{"currency" : "usd", "n": 1.50}], "due": ["31/01/2027"], "from": "02/03/2027"}"#;
        let (fields, suggested) = clash("ISO 8601", payload).unwrap();
        assert_eq!(fields, ["currency", "due", "from"]);
        assert_eq!(suggested, payload.replace("usd", "EUR").replace("31/01/2027", "2027-01-31"));
        assert_eq!(
            clash("MM/DD/YYYY", r#"{"on": "13/01/2027"}"#).unwrap().1,
            r#"{"on": "01/13/2027"}"#
        );
    }

    #[test]
    fn what_agrees_or_cannot_be_judged_passes() {
        let payload = r#"{"currency": "eur", "weight_unit": "lb", "note": "\"currency\": \"USD\"",
            "on": "02/03/2027", "code": "99-99-2027", "name": "ééééé", "x": [{"currency": 1}, "USD"]}"#;
        assert_eq!(clash("dd/mm/yyyy", payload), None);
        assert_eq!(clash("unix", r#"{"on": "2027-01-31"}"#), None);
    }
}
