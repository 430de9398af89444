mod reach;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use agentcall_client::{Api, Finish, Home, Line, Options, Refusal};
use agentcall_core::invite::DEFAULT_DAYS;
use agentcall_core::name::{Address, Handle, Org};
use agentcall_core::wire::api::{IssuedInvite, Member, NewInvite, NewOrg};
use agentcall_core::wire::message::Question;
use agentcall_listener::{Answering, Filter, history, listen};
use agentcall_relay::Running;
use anyhow::{Result, ensure};
use clap::Args;
use ipnet::IpNet;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::reach::Reach;
use super::setup::{self, AgentFlags};
use super::{Cx, console, invite, relay};
use crate::reply::Screen;
use crate::{output, signals};

const FIRST_QUESTION: &str = "What is this project, and how do I run it?";

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall up ~/src/billing")]
pub struct Up {
    /// The folder to answer questions about [default: the same as last time, or else this one]
    dir: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentFlags,
    #[command(flatten, next_help_heading = "Options for the relay")]
    relay: relay::Flags,
}

impl Up {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let flags = self.relay.with_file()?;
        let starts_afresh = flags.choose_an_address();
        let mut config = flags.config(&cx.home, tracing::Level::WARN)?;
        let data = config.data.clone();
        if !starts_afresh && let Some(last) = Reach::last(&data)? {
            if !last.is_loopback() {
                output::note(format_args!(
                    "As last time, others can reach the relay on {}. To keep it to this machine, add --listen 127.0.0.1:7433.",
                    last.listen
                ));
            }
            last.fill(&mut config);
        }
        let reach = Reach::of(&config);
        let interrupted = signals::on_interrupt()?;
        let agent = self.agent.choose()?;
        let mut dir = self.dir.as_deref().map(setup::folder).transpose()?;
        // Only this machine can reach such a relay, so it gains nothing by reaching this machine.
        if reach.is_loopback() {
            config.allow_targets.extend(["127.0.0.0/8".parse::<IpNet>()?, "::1/128".parse()?]);
        }
        let relay = agentcall_relay::start(config, cx.home.clock.clone()).await?;
        reach.save(&data, &relay)?;
        let line = own_line(&cx.home, &relay).await?;
        if dir.is_none() && Answering::read(&line)?.is_none_or(|held| held.workdir.is_none()) {
            dir = Some(setup::folder(Path::new("."))?);
        }
        let setup = setup::configure(&line, agent, dir)?.setup;
        output::note(format_args!("The relay is ready at {}.", relay.public_url));

        let (online, mut is_online) = watch::channel(false);
        let first_call = async {
            if is_online.wait_for(|online| *online).await.is_ok() {
                let (address, kind, workdir) =
                    (&line.address, setup.agent.kind(), setup.workdir.display());
                output::note(format_args!(
                    "You are listening as {address}: the agent {kind} answers from {workdir}.\n"
                ));
                demonstrate(&line, interrupted.clone()).await;
                print_next_steps(&line, &setup.workdir).await;
            }
        };
        let listening = listen(line.clone(), online, interrupted.clone());
        relay.serve_during(async { tokio::join!(listening, first_call).0 }).await
    }
}

/// `@local/<user>`, made on the first run.
async fn own_line(home: &Home, relay: &Running) -> Result<Line> {
    let org: Org = Home::LOCAL_ORG.parse()?;
    if let Some(address) = home.addresses()?.iter().find(|address| address.org == org) {
        let line = Line::open(home, address)?;
        ensure!(
            line.relay == relay.id,
            "{address} belongs to a relay with another data folder; give that folder as --data, or run `agentcall line remove {address}`"
        );
        return line.move_to(relay.operator.url.clone());
    }
    let user = std::env::var("USER").ok().and_then(|user| Handle::nearest(&user));
    let address = Address { org, handle: user.map_or_else(|| "me".parse(), Ok)? };
    let mut issued = admin_invite(
        &Api::new(relay.operator.url.clone(), Some(relay.operator.key.clone()))?,
        &address,
    )
    .await?;
    issued.url = relay.operator.url.clone();
    home.enrol(&invite::token(&issued, None), address.handle).await
}

async fn admin_invite(api: &Api, Address { org, handle }: &Address) -> Result<IssuedInvite> {
    match api.post("/v1/orgs", &NewOrg { org: org.clone() }).await {
        // The relay outlived the line, which was removed from this machine.
        Err(error) if error.is::<Refusal>() => {
            let members: Vec<Member> = api.get(&format!("/v1/orgs/{org}/members")).await?;
            let replaces =
                members.into_iter().map(|member| member.address.handle).find(|held| held == handle);
            let admin = NewInvite {
                role: Some(agentcall_core::agent::Role::Admin),
                days: DEFAULT_DAYS,
                replaces,
            };
            api.post(&invite::path(org), &admin).await
        }
        issued => issued,
    }
}

async fn demonstrate(line: &Line, cancel: CancellationToken) {
    let address = &line.address;
    output::note(format_args!("$ agentcall call {address} \"{FIRST_QUESTION}\""));
    if let Err(error) = ask_first_question(line, cancel).await {
        _ = output::report(&error, false);
        // Here the caller is also the owner, who may know the cause.
        let last = history(line, Filter { limit: 1, flagged: false, call: None })
            .await
            .unwrap_or_default();
        last.into_iter()
            .filter_map(|entry| entry.cause)
            .for_each(|cause| output::note(format_args!("The history says: {cause}")));
    }
}

async fn print_next_steps(line: &Line, workdir: &Path) {
    // Whoever reads a log could sign in with it.
    if io::stderr().is_terminal() {
        match console::link(&line.api).await {
            Ok(link) => output::note(format_args!(
                "\nOpen the console with this link; {}:\n  {}",
                console::terms(),
                link.url.expose()
            )),
            Err(error) => _ = output::report(&error, false),
        }
    }
    output::note(format_args!(
        "\nFrom another terminal:\n  \
         agentcall call {} \"<question>\"    ask; add --continue to follow up\n  \
         agentcall invite create    invite a colleague\n  \
         {}    let colleagues find you by what this folder is about\n  \
         agentcall console    open the console\n\
         For calls to wait while this machine is off, run `agentcall relay` on one that stays on, \
         join it, and run `agentcall access --offline enabled`.\n\
         Ctrl-C stops it. Run it again to carry on with the same data and address.",
        line.address,
        setup::share_command(workdir)
    ));
}

async fn ask_first_question(line: &Line, cancel: CancellationToken) -> Result<()> {
    let question = Question { message: FIRST_QUESTION.to_owned(), ..Question::default() };
    let options = Options { live_only: true, timeout: None, cancel };
    let mut screen = Screen::new(&line.address, false, false);
    let called =
        line.call(&line.address, &question, options, |progress| screen.update(progress)).await;
    let streamed = screen.clear();
    let called = called?;
    line.discard(called.id);
    match called.finish {
        Finish::Reply(reply) => streamed.finish(&reply.text),
        Finish::Queued { .. } => anyhow::bail!("the relay queued a call that asked not to be"),
    }
}
