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

-- `outcome` is null while a call is under way.
CREATE TABLE ledger (
    id             TEXT PRIMARY KEY,
    at             BIGINT NOT NULL,
    caller         TEXT NOT NULL,
    callee         TEXT NOT NULL,
    protocol       TEXT NOT NULL,
    request_bytes  BIGINT NOT NULL,
    outcome        TEXT,
    response_bytes BIGINT,
    duration_ms    BIGINT
);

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
