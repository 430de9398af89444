-- For both dialects: `schema.rs` puts four of these words into PostgreSQL's.
-- Times are epoch milliseconds. Secrets are stored only as hashes.

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE orgs (
    slug       TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    record     TEXT NOT NULL
);

-- Every kind of agent. What is particular to a kind is JSON in `profile`, and what its trust score
-- is made of is JSON in `standing`. `lapses_at` is when the oldest penalty there ends.
CREATE TABLE agents (
    id         TEXT PRIMARY KEY,
    org        TEXT REFERENCES orgs,
    key_hash   TEXT UNIQUE,
    created_at BIGINT NOT NULL,
    removed_at BIGINT,
    revision   BIGINT NOT NULL,
    profile    TEXT NOT NULL,
    standing   TEXT NOT NULL,
    lapses_at  BIGINT
);
CREATE INDEX agents_penalised ON agents (lapses_at) WHERE lapses_at IS NOT NULL;
CREATE INDEX agents_by_org ON agents (org, id);

-- Each agent's latest link to a new key. `token_hash` is null once the link has been used.
CREATE TABLE claims (
    agent      TEXT PRIMARY KEY REFERENCES agents,
    token_hash TEXT UNIQUE,
    expires_at BIGINT NOT NULL,
    renew_at   BIGINT NOT NULL
);

-- Spent by signatures that are still fresh.
CREATE TABLE nonces (
    agent    TEXT NOT NULL,
    nonce    TEXT NOT NULL,
    stale_at BIGINT NOT NULL,
    PRIMARY KEY (agent, nonce)
);
CREATE INDEX nonces_by_age ON nonces (stale_at);

CREATE TABLE reviews (
    seq            INTEGER PRIMARY KEY AUTOINCREMENT,
    transaction_id TEXT NOT NULL UNIQUE,
    rater          TEXT NOT NULL REFERENCES agents,
    receiver       TEXT NOT NULL REFERENCES agents,
    score          BIGINT NOT NULL,
    success        BIGINT NOT NULL,
    at             BIGINT NOT NULL
);
CREATE INDEX reviews_by_receiver ON reviews (receiver, seq);

CREATE TABLE invites (
    id          TEXT PRIMARY KEY,
    org         TEXT NOT NULL REFERENCES orgs,
    secret_hash TEXT NOT NULL UNIQUE,
    created_at  BIGINT NOT NULL,
    record      TEXT NOT NULL
);
CREATE INDEX invites_by_org ON invites (org, created_at);

CREATE TABLE audit (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    at      BIGINT NOT NULL,
    org     TEXT NOT NULL REFERENCES orgs,
    actor   TEXT NOT NULL,
    event   TEXT NOT NULL,
    subject TEXT NOT NULL
);
CREATE INDEX audit_by_org ON audit (org, seq);

-- An id opens with the time, so the table and each party's part of an index grow only at the end.
-- `outcome` is null while a call is under way, and stays so if the relay stopped meanwhile.
CREATE TABLE ledger (
    id             BLOB PRIMARY KEY,
    at             BIGINT NOT NULL,
    caller         TEXT,
    caller_org     TEXT,
    callee         TEXT NOT NULL,
    callee_org     TEXT,
    protocol       TEXT NOT NULL,
    method         TEXT,
    request_bytes  BIGINT NOT NULL,
    review         TEXT NOT NULL,
    score          BIGINT,
    outcome        TEXT,
    status_code    BIGINT,
    response_bytes BIGINT,
    duration_ms    BIGINT
) WITHOUT ROWID;
CREATE INDEX ledger_by_caller ON ledger (caller, id);
CREATE INDEX ledger_by_callee ON ledger (callee, id);
CREATE INDEX ledger_by_caller_org ON ledger (caller_org, id) WHERE caller_org IS NOT NULL;
CREATE INDEX ledger_by_callee_org ON ledger (callee_org, id) WHERE callee_org IS NOT NULL;
CREATE INDEX ledger_owed_by_caller ON ledger (caller, id) WHERE review = 'owed';

-- What a call was asked to pay, or paid. `id` is its row in the ledger.
CREATE TABLE payments (
    id        BLOB PRIMARY KEY,
    payee_org TEXT,
    call_ref  BLOB,
    outcome   TEXT NOT NULL,
    record    TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX payments_by_payee ON payments (payee_org, id) WHERE outcome <> 'quoted';
CREATE INDEX payments_by_call_ref ON payments (call_ref) WHERE call_ref IS NOT NULL;

-- Running totals of the ledger by day, so that no figure needs a scan of it. `band` is a range of
-- durations.
CREATE TABLE observed_calls (
    callee    TEXT NOT NULL,
    day       BIGINT NOT NULL,
    band      BIGINT NOT NULL,
    calls     BIGINT NOT NULL,
    successes BIGINT NOT NULL,
    PRIMARY KEY (callee, day, band)
) WITHOUT ROWID;

CREATE TABLE observed_callers (
    callee  TEXT NOT NULL,
    caller  TEXT NOT NULL,
    last_at BIGINT NOT NULL,
    PRIMARY KEY (callee, caller)
) WITHOUT ROWID;

CREATE TABLE mcp_sessions (
    digest    BLOB PRIMARY KEY,
    opened_at BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX mcp_sessions_by_age ON mcp_sessions (opened_at);

-- `due_at` is when time alone next acts on the job: a lease lapses, it expires, its ciphertext is
-- erased, or its row is deleted.
CREATE TABLE jobs (
    seq           INTEGER PRIMARY KEY AUTOINCREMENT,
    callee        TEXT NOT NULL REFERENCES agents,
    caller        TEXT NOT NULL REFERENCES agents,
    id            TEXT NOT NULL,
    state         TEXT NOT NULL,
    finished      BIGINT NOT NULL,
    attempt       BIGINT NOT NULL,
    submitted_at  BIGINT NOT NULL,
    expires_at    BIGINT NOT NULL,
    changed_at    BIGINT NOT NULL,
    due_at        BIGINT NOT NULL,
    request_bytes BIGINT NOT NULL,
    UNIQUE (callee, caller, id)
);
CREATE INDEX jobs_by_due ON jobs (due_at);
CREATE INDEX jobs_unfinished_by_callee ON jobs (callee, seq) WHERE finished = 0;
CREATE INDEX jobs_unfinished_by_caller ON jobs (caller) WHERE finished = 0;

-- The request while a job is unfinished, and then its outcome. Apart from `jobs`, so that a change
-- of state does not rewrite megabytes.
CREATE TABLE job_ciphertext (
    job   BIGINT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    frame BLOB NOT NULL
);
