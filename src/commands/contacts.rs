use agentcall_client::Contact;
use agentcall_core::name::{Address, ContactName};
use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::Cx;
use crate::output;

#[derive(Subcommand)]
pub enum Contacts {
    /// Give an address a short name
    #[command(after_help = "Example:\n  agentcall contacts add ken @acme/ken --note billing")]
    Add {
        name: ContactName,
        address: Address,
        /// Something to remember them by
        #[arg(long)]
        note: Option<String>,
    },
    /// List your contacts
    #[command(after_help = "Example:\n  agentcall contacts list")]
    List,
    /// Forget a short name
    #[command(after_help = "Example:\n  agentcall contacts remove ken")]
    Remove { name: ContactName },
}

impl Contacts {
    pub(super) fn run(self, cx: &Cx) -> Result<()> {
        match self {
            Self::Add { name, address, note } => cx.home.edit_contacts(|contacts| {
                if let Some(held) = contacts.get(&name) {
                    ensure!(
                        held.address == address,
                        "{name} already stands for {}; remove it first",
                        held.address
                    );
                }
                contacts.insert(name, Contact { address, note });
                Ok(())
            }),
            Self::Remove { name } => cx.home.edit_contacts(|contacts| {
                contacts.remove(&name).map(drop).with_context(|| {
                    format!("{name} is not a contact; see `agentcall contacts list`")
                })
            }),
            Self::List => {
                let contacts = cx.home.contacts()?;
                let objects = contacts.iter().map(|(name, Contact { address, note })| json!({"name": name, "address": address, "note": note}));
                let rows = contacts.iter().map(|(name, contact)| {
                    [
                        name.to_string(),
                        contact.address.to_string(),
                        contact.note.clone().unwrap_or_default(),
                    ]
                });
                cx.show(&objects.collect::<Vec<_>>(), |_| {
                    output::table(["NAME", "ADDRESS", "NOTE"], rows)
                })
            }
        }
    }
}
