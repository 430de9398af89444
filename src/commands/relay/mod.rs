mod flags;

use std::path::PathBuf;
use std::time::Duration;

use agentcall_relay::Config;
use anyhow::Result;
use clap::{Args, Subcommand};
pub(super) use flags::{Flags, admin_key_from_env, default_data};
use tracing::Level;

use super::Cx;
use crate::{output, signals};

const GIVE_BACK_EVERY: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(
    after_help = "Example:\n  agentcall relay --data /var/lib/agentcall --public-url https://relay.example.com"
)]
pub struct Relay {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
}

// With none of these, the relay serves. Each takes the flags that are marked `global`.
#[derive(Subcommand)]
enum Command {
    /// Copy a relay, running or not, into a folder that `relay --data` starts from
    #[command(after_help = "Example:\n  agentcall relay backup /srv/backups/monday")]
    Backup {
        /// A folder that is empty or not there yet
        dir: PathBuf,
    },
    /// Move a stopped relay, whole, from its folder into an empty PostgreSQL database
    #[command(
        after_help = "Example:\n  agentcall relay copy --database postgres://relay@db/agentcall"
    )]
    Copy,
}

impl Relay {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let config = self.flags.with_file()?.config(&cx.home, Level::INFO)?;
        match self.command {
            None => serve(config, cx).await,
            Some(Command::Backup { dir }) => {
                agentcall_relay::back_up(&config, &dir).await?;
                output::note(format_args!(
                    "Backed up. To restore, run `agentcall relay --data` on a copy of {}.",
                    dir.display()
                ));
                Ok(())
            }
            Some(Command::Copy) => {
                for (table, rows) in agentcall_relay::copy(&config).await? {
                    output::note(format_args!("{rows:>10}  {table}"));
                }
                output::note(
                    "Copied. Start the relay from the same folder, with the same --database.",
                );
                Ok(())
            }
        }
    }
}

async fn serve(config: Config, cx: &Cx) -> Result<()> {
    let interrupted = signals::on_interrupt()?;
    let relay = agentcall_relay::start(config, cx.home.clock.clone()).await?;
    tracing::info!(public_url = %relay.public_url, "relay ready at {}", relay.operator.url.with_pin());
    let until_interrupted = async {
        while interrupted.run_until_cancelled(tokio::time::sleep(GIVE_BACK_EVERY)).await.is_some() {
            // What a burst has freed would otherwise stay with a relay that has gone quiet.
            mimalloc::collect(true);
        }
        Ok(())
    };
    relay.serve_during(until_interrupted).await
}
