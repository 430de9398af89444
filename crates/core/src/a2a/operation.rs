//! What a client of A2A asks for, by its JSON-RPC method or its HTTP+JSON path.

use super::Method;
use crate::endpoint::A2aVersion;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Operation {
    Task(Method),
    PushSettings,
    ExtendedCard,
}

impl Operation {
    pub fn named(method: &str) -> Option<Self> {
        match method {
            "GetExtendedAgentCard" | "agent/getAuthenticatedExtendedCard" => {
                Some(Self::ExtendedCard)
            }
            _ => Method::named(method).map(Self::Task),
        }
    }

    /// `path` is decoded, and lies under the interface's URL. It is sent with the owner's
    /// credentials, so it must be A2A's own, under the agent's own `tenant`, and have one reading.
    pub fn at(verb: &http::Method, path: &str, tenant: Option<&str>) -> Option<Self> {
        let is_plain = |segment: &&str| {
            !segment.trim_matches('.').is_empty()
                && !segment.contains(|it: char| "\\;%?#".contains(it) || it <= ' ')
        };
        let segments: Vec<_> = path.split('/').collect();
        let segments = Some(&segments[..]).filter(|all| all.iter().all(is_plain))?;
        let segments = segments.strip_prefix(tenant.as_slice())?;
        let segments = segments.strip_prefix(&["v1"]).unwrap_or(segments);
        Some(Self::Task(match (verb.as_str(), segments) {
            ("POST", ["message:send"]) => Method::Send,
            ("POST", ["message:stream"]) => Method::Stream,
            ("GET", ["tasks"]) => Method::ListTasks,
            // A server with tenants could read this as the list of a tenant called `tasks`.
            ("GET", ["tasks", id]) if id.eq_ignore_ascii_case("tasks") => Method::ListTasks,
            ("GET" | "POST", ["tasks", id]) if id.ends_with(":subscribe") => Method::Subscribe,
            ("POST", ["tasks", id]) if id.ends_with(":cancel") => Method::CancelTask,
            ("GET", ["tasks", _]) => Method::GetTask,
            ("GET" | "POST", ["tasks", _, "pushNotificationConfigs"])
            | ("GET" | "DELETE", ["tasks", _, "pushNotificationConfigs", _]) => {
                return Some(Self::PushSettings);
            }
            ("GET", ["extendedAgentCard" | "card"]) => return Some(Self::ExtendedCard),
            _ => return None,
        }))
    }

    pub fn method(self) -> Option<Method> {
        if let Self::Task(method) = self { Some(method) } else { None }
    }

    /// The ledger's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Task(method) => method.name(A2aVersion::V0_3),
            Self::PushSettings => "tasks/pushNotificationConfig",
            Self::ExtendedCard => "agent/getAuthenticatedExtendedCard",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a2as_own_paths_under_the_agents_tenant_are_operations() {
        let get = |path, tenant| Operation::at(&http::Method::GET, path, tenant)?.method();
        assert_eq!(get("tasks/t-1", None), Some(Method::GetTask));
        assert_eq!(get("acme/tasks/t-1:subscribe", Some("acme")), Some(Method::Subscribe));
        for path in ["tasks", "v1/tasks", "tasks/tasks"] {
            assert_eq!(get(path, None), Some(Method::ListTasks), "{path}");
        }
        for path in ["admin", "tasks/", "tasks/.", "tasks/..", "tasks/;a", "tasks/%2e", "a/tasks"] {
            assert_eq!(get(path, None), None, "{path}");
        }
        for path in ["tasks/t-1", "other/tasks/t-1"] {
            assert_eq!(get(path, Some("acme")), None, "{path}");
        }
    }
}
