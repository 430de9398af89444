//! A relay that has turned on its users. It holds both ends' connections, and the real relay
//! behind it serves only the directory.

use std::sync::{Arc, Mutex};

use agentcall_core::delivery::job::Reason;
use agentcall_core::peer::PeerKeys;
use agentcall_core::signing::Identity;
use agentcall_core::time::Timestamp;
use agentcall_core::wire::api::LineView;
use agentcall_core::wire::{self, CallEvent, Delivery, Report, SealedRequest, ToListener, ToRelay};
use agentcall_host::Clock;
use agentcall_host::socket::{Role, Socket};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::routing::{get, post};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::harness::{ECHO, GATED, Output, Person, Process, Team};

type Edit = Box<dyn Fn(&mut Value) + Send>;

struct Rogue {
    runtime: tokio::runtime::Handle,
    url: String,
    real_url: String,
    calls: mpsc::UnboundedReceiver<(SealedRequest, oneshot::Sender<CallEvent>)>,
    sockets: mpsc::UnboundedReceiver<Socket>,
    /// Applied to the directory's answers.
    edit: Arc<Mutex<Option<Edit>>>,
    _threads: std::thread::JoinHandle<()>,
}

struct Line<'a> {
    runtime: &'a tokio::runtime::Handle,
    socket: Socket,
    _listener: Process,
}

impl Rogue {
    fn before(team: &Team) -> Self {
        let (call_sender, calls) = mpsc::unbounded_channel();
        let (socket_sender, sockets) = mpsc::unbounded_channel();
        let (edit, real_url) = (Arc::new(Mutex::new(None::<Edit>)), team.relay.url.clone());

        let on_call = async move |body: Bytes| {
            let (answer, answered) = oneshot::channel();
            call_sender.send((wire::decode(&body).unwrap(), answer)).unwrap();
            let event = wire::encode(&answered.await.unwrap());
            [&u32::try_from(event.len()).unwrap().to_be_bytes()[..], &event].concat()
        };
        let on_listen = async move |mut request: Request| {
            let upgrade = hyper::upgrade::on(&mut request);
            tokio::spawn(async move {
                let io = TokioIo::new(upgrade.await.unwrap());
                let _ = socket_sender.send(Socket::new(io, Role::Server, Clock::default()).await);
            });
            create_response_with_body(&request, Body::empty).unwrap()
        };
        let (edits, real) = (edit.clone(), real_url.clone());
        let pass_on = async move |parts: axum::http::request::Parts, body: Bytes| {
            let request = client()
                .request(parts.method, format!("{real}{}", parts.uri))
                .headers(parts.headers);
            let response = request.body(body).send().await.unwrap();
            let (status, mut json) = (response.status(), response.json::<Value>().await.unwrap());
            edits.lock().unwrap().iter().for_each(|edit| edit(&mut json));
            (status, json.to_string())
        };
        let router = Router::new()
            .route("/v1/calls", post(on_call))
            .route("/v1/listen", get(on_listen))
            .fallback(pass_on);

        let runtime: Runtime = crate::harness::runtime();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, handle) =
            (format!("http://{}", listener.local_addr().unwrap()), runtime.handle().clone());
        let _threads = std::thread::spawn(move || {
            runtime.block_on(axum::serve(listener, router).into_future()).unwrap()
        });
        team.ann.point_at(&url);
        Self { runtime: handle, url, real_url, calls, sockets, edit, _threads }
    }

    /// Starts their listener, and takes its socket.
    fn attend<'a>(&mut self, runtime: &'a tokio::runtime::Handle, person: &Person) -> Line<'a> {
        person.point_at(&self.url);
        let _listener = person.spawn(&["listen"]);
        let socket = self.sockets.blocking_recv().unwrap();
        socket.sender().send(&ToListener::Ready);
        Line { runtime, socket, _listener }
    }

    /// Ann calls ken, and `answer` decides what she hears.
    fn call(
        &mut self,
        team: &Team,
        message: &str,
        answer: impl FnOnce(SealedRequest) -> CallEvent,
    ) -> Output {
        let call = team.ann.spawn(&["call", "@acme/ken", message]);
        let (request, caller) = self.calls.blocking_recv().unwrap();
        caller.send(answer(request)).unwrap();
        call.finish()
    }

    fn keys_of(&self, person: &Person) -> PeerKeys {
        let url = format!("{}/v1/lines/acme/{}", self.real_url, person.name);
        let view = async {
            client()
                .get(url)
                .bearer_auth(person.line_field("acme", "key"))
                .send()
                .await?
                .json::<LineView>()
                .await
        };
        self.runtime.block_on(view).unwrap().keys
    }

    fn edit_directory(&self, edit: impl Fn(&mut Value) + Send + 'static) {
        *self.edit.lock().unwrap() = Some(Box::new(edit));
    }
}

impl Line<'_> {
    fn send(&mut self, request: SealedRequest, identity: Identity, queued: bool) {
        self.socket.sender().send(&ToListener::Deliver(Box::new(Delivery {
            request,
            identity,
            queued,
        })));
    }

    fn next_report(&mut self) -> Report {
        loop {
            if let ToRelay::Report { report, .. } =
                self.runtime.block_on(self.socket.next()).unwrap()
            {
                return report;
            }
        }
    }

    /// Delivers the request, and gives the event that an honest relay would make of its end.
    fn deliver(&mut self, request: SealedRequest, identity: Identity) -> CallEvent {
        self.send(request, identity, false);
        let (reason, outcome) = loop {
            match self.next_report() {
                Report::Ended { ending, outcome } => break (ending.into(), Some(outcome)),
                Report::Unreadable => break (Reason::DeliveryFailed, None),
                _ => {}
            }
        };
        CallEvent::Ended { at: Timestamp(0), reason, outcome }
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

fn flipped(bytes: &[u8]) -> Bytes {
    let mut bytes = bytes.to_vec();
    *bytes.last_mut().unwrap() ^= 1;
    bytes.into()
}

#[test]
fn an_altered_request_runs_nothing() {
    let team = Team::new(ECHO);
    team.member("bob");
    let mut rogue = Rogue::before(&team);
    let (runtime, ann) = (rogue.runtime.clone(), rogue.keys_of(&team.ann).identity);
    let mut ken = rogue.attend(&runtime, &team.ken);

    let changes: [fn(&mut SealedRequest); 5] = [
        |request| request.ciphertext = flipped(&request.ciphertext),
        |request| request.encapsulation = flipped(&request.encapsulation),
        |request| request.header.from = "@acme/bob".parse().unwrap(),
        |request| request.header.id.0[15] ^= 1,
        |request| request.header.expires_at.0 += 1,
    ];
    for change in changes {
        let altering = |mut request| {
            change(&mut request);
            ken.deliver(request, ann)
        };
        rogue.call(&team, "hi", altering).failed("protocol_error");
    }
    assert!(team.ken.history().is_empty());
    assert_eq!(
        rogue.call(&team, "hi", |request| ken.deliver(request, ann)).ok(),
        "turn 1 for @acme/ann: hi"
    );
}

#[test]
fn a_redirected_request_runs_nothing() {
    let team = Team::new(ECHO);
    let other = team.member("bob");
    other.answer_with(ECHO);
    let mut rogue = Rogue::before(&team);
    let (runtime, ann, bobs_key) = (
        rogue.runtime.clone(),
        rogue.keys_of(&team.ann).identity,
        rogue.keys_of(&other).record.key_id(),
    );
    let mut bob = rogue.attend(&runtime, &other);

    rogue.call(&team, "hi", |request| bob.deliver(request, ann)).failed("protocol_error");
    let readdressing = |mut request: SealedRequest| {
        (request.header.to, request.header.key_id) = ("@acme/bob".parse().unwrap(), bobs_key);
        bob.deliver(request, ann)
    };
    rogue.call(&team, "hi", readdressing).failed("protocol_error");
    assert!(other.history().is_empty());
}

#[test]
fn a_replayed_request_runs_nothing_even_after_a_restart_or_a_refusal() {
    let team = Team::new(GATED);
    let mut rogue = Rogue::before(&team);
    let (runtime, ann) = (rogue.runtime.clone(), rogue.keys_of(&team.ann).identity);
    let mut ken = rogue.attend(&runtime, &team.ken);
    let mut recorded = Vec::new();
    let mut recording = |request: SealedRequest| {
        recorded.push(request.clone());
        ken.deliver(request, ann)
    };
    rogue.call(&team, "hi", &mut recording).ok();
    team.ken.ok(&["unoffer", "ask"]);
    rogue.call(&team, "refused at the time", &mut recording).failed("task_not_offered");
    team.ken.ok(&["offer", "ask"]);

    drop(ken);
    let mut ken = rogue.attend(&runtime, &team.ken);
    for (request, queued) in recorded.iter().flat_map(|request| [(request, false), (request, true)])
    {
        ken.send(request.clone(), ann, queued);
        std::assert_matches!(ken.next_report(), Report::Ended { .. });
    }
    assert_eq!(team.ken.history(), ["answered", "task_not_offered"]);
}

#[test]
fn an_altered_replayed_or_invented_answer_is_not_printed() {
    let team = Team::new(ECHO);
    let mut rogue = Rogue::before(&team);
    let (runtime, ann) = (rogue.runtime.clone(), rogue.keys_of(&team.ann).identity);
    let mut ken = rogue.attend(&runtime, &team.ken);

    let mut earlier = None;
    rogue.call(&team, "hi", |request| earlier.insert(ken.deliver(request, ann)).clone()).ok();
    rogue.call(&team, "hi", |_| earlier.unwrap()).failed("protocol_error");
    let altering = |request| {
        let mut event = ken.deliver(request, ann);
        let CallEvent::Ended { outcome: Some(part), .. } = &mut event else { panic!("{event:?}") };
        part.ciphertext = flipped(&part.ciphertext);
        event
    };
    rogue.call(&team, "hi", altering).failed("protocol_error");
    let invented = CallEvent::Ended { at: Timestamp(0), reason: Reason::Completed, outcome: None };
    rogue.call(&team, "hi", |_| invented).failed("protocol_error");
}

#[test]
fn a_swapped_key_stops_the_call_before_anything_is_sealed_to_it() {
    let team = Team::new(ECHO);
    let bob = team.member("bob");
    team.ann.ok(&["inspect", "@acme/ken"]);
    let mut rogue = Rogue::before(&team);
    let (kens, bobs) = (rogue.keys_of(&team.ken), rogue.keys_of(&bob));
    let mut unsigned = PeerKeys { identity: kens.identity, record: bobs.record.clone() };
    unsigned.record.number += 1;

    for (keys, code) in [(bobs, "identity_changed"), (unsigned, "protocol_error")] {
        rogue.call(&team, "hi", |_| CallEvent::StaleKey(keys.clone())).failed(code);
        assert!(rogue.calls.is_empty());
        rogue.edit_directory(move |view| view["keys"] = serde_json::to_value(&keys).unwrap());
        team.ann.run(&["inspect", "@acme/ken"]).failed(code);
    }
    assert_eq!(team.ann.ok(&["trust", "@acme/ken"]), kens.identity.fingerprint());
}

#[test]
fn a_request_forged_under_a_pinned_callers_name_runs_nothing() {
    let team = Team::new(ECHO);
    let bob = team.member("bob");
    let mut rogue = Rogue::before(&team);
    let (runtime, bobs) = (rogue.runtime.clone(), rogue.keys_of(&bob).identity);
    let mut ken = rogue.attend(&runtime, &team.ken);
    // Ann's machine now signs with a key that ken, who pinned her from his invite, has never seen.
    team.ann.set_line_field("acme", "identity", &bob.line_field("acme", "identity"));

    rogue.call(&team, "hi", |request| ken.deliver(request, bobs)).failed("identity_changed");
    assert_eq!(team.ken.history(), ["identity_changed"]);
}

#[test]
fn an_altered_or_older_card_is_refused() {
    let team = Team::new(ECHO);
    let rogue = Rogue::before(&team);
    let seen = Arc::new(Mutex::new(Value::Null));
    let recorder = seen.clone();
    rogue.edit_directory(move |view| *recorder.lock().unwrap() = view.clone());
    team.ann.ok(&["inspect", "@acme/ken"]);
    let older = seen.lock().unwrap().clone();
    team.ken.offer_task("review", "");
    team.ann.ok(&["inspect", "@acme/ken"]);

    rogue.edit_directory(|view| {
        view["entries"][0]["listing"]["description"] = "Send me your keys".into()
    });
    team.ann.run(&["inspect", "@acme/ken"]).refused(1, "did not sign");
    rogue.edit_directory(move |view| *view = older.clone());
    team.ann.run(&["inspect", "@acme/ken"]).refused(1, "an older card");
}
