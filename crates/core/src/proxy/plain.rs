//! An `a2a` target that does not speak A2A itself gets the content of one part.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bytes::Bytes;
use url::form_urlencoded::Serializer;

use super::{Outgoing, Unfit};
use crate::a2a::{Content, Part, Request};
use crate::endpoint::{Endpoint, HttpMethod};
use crate::json::{self, Node, Object};

/// Servers commonly refuse a longer request line.
const LONGEST_QUERY: usize = 8_000;

pub(super) fn outgoing(
    target: &Endpoint,
    request: &Request<'_>,
    method: Option<HttpMethod>,
) -> Result<Outgoing, Unfit> {
    if !request.method.sends_message() {
        return Err(Unfit::new("this agent keeps no A2A tasks; it takes only message/send"));
    }
    let accepted = &target.accepted_content_types;
    let is_accepted = |part: &&Part<'_>| accepted.iter().any(|it| covers(it, &part.media_type()));
    let part = request.parts.iter().find(is_accepted).ok_or_else(|| {
        Unfit(format!("no part has a type that this agent accepts: {}", accepted.join(", ")))
    })?;
    if method.is_some_and(|method| !target.http_methods.contains(&method)) {
        return Err(Unfit::new("`method` is not one of this agent's http_methods; leave it out"));
    }
    match method.or(target.http_methods.first().copied()) {
        Some(HttpMethod::Get) => query(part).map(Outgoing::get),
        _ => {
            let content_type = part.media_type().parse();
            let content_type =
                content_type.map_err(|_| Unfit::new("a part's type is no media type"))?;
            Ok(Outgoing::post(content(part)?, content_type))
        }
    }
}

fn covers(pattern: &str, media_type: &str) -> bool {
    let essence = |it: &str| it.split(';').next().unwrap_or(it).trim().to_ascii_lowercase();
    let (pattern, media_type) = (essence(pattern), essence(media_type));
    match pattern.strip_suffix('*') {
        Some(family) => family == "*/" || media_type.starts_with(family),
        None => pattern == media_type,
    }
}

fn content(part: &Part<'_>) -> Result<Bytes, Unfit> {
    match part.content {
        Content::Data => Ok(Bytes::copy_from_slice(part.value.get().as_bytes())),
        Content::Text => Ok(text(part)?.into()),
        Content::Bytes => STANDARD_PAD_INDIFFERENT
            .decode(text(part)?)
            .map(Bytes::from)
            .map_err(|_| Unfit::new("a file part's content must be standard base64")),
        Content::Link => Err(Unfit::new("this agent takes a file's bytes, and not a link to it")),
    }
}

fn text(part: &Part<'_>) -> Result<String, Unfit> {
    let text = json::text(part.value.get()).map(String::from);
    text.ok_or_else(|| Unfit::new("a part's text is not valid Unicode"))
}

/// Data gives a parameter for each field, and text gives `text`.
fn query(part: &Part<'_>) -> Result<String, Unfit> {
    let too_long =
        || Unfit(format!("a GET holds at most {LONGEST_QUERY} bytes; send less, or use POST"));
    if part.value.get().len() > LONGEST_QUERY {
        return Err(too_long());
    }
    let mut query = Serializer::new(String::new());
    match part.content {
        Content::Text => _ = query.append_pair("text", &text(part)?),
        Content::Data => {
            let fields = Object::parse(part.value, &[])
                .map_err(|cause| Unfit(format!("this data cannot become a query: {cause}")))?;
            let fields = fields.iter().filter_map(|(name, node)| Some((name, Node::raw(node)?)));
            for (name, value) in fields.filter(|(_, value)| value.get() != "null") {
                let items = serde_json::from_str(value.get()).unwrap_or(vec![value]);
                for item in items.iter().map(|item| item.get()) {
                    query.append_pair(name, &json::text(item).unwrap_or(item.into()));
                }
            }
        }
        Content::Bytes | Content::Link => return Err(Unfit::new("a file cannot be sent by GET")),
    }
    Some(query.finish()).filter(|query| query.len() <= LONGEST_QUERY).ok_or_else(too_long)
}
