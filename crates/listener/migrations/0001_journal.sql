-- One row for each request that was verified. Its presence is what stops a replay.
CREATE TABLE calls (
    seq          INTEGER PRIMARY KEY,
    caller       TEXT NOT NULL,
    id           TEXT NOT NULL,
    received_at  INTEGER NOT NULL,
    -- Null for a refusal, which counts against no limit.
    counted_at   INTEGER,
    ended_at     INTEGER,
    task         TEXT,
    -- `running`, `interrupted`, `answered`, or a failure's code.
    status       TEXT NOT NULL,
    cost_usd     REAL,
    denied_tools TEXT NOT NULL DEFAULT '[]',
    cause        TEXT,
    message      TEXT NOT NULL,
    reply        TEXT,
    UNIQUE (id, caller)
);
CREATE INDEX calls_by_time ON calls (received_at);
CREATE INDEX calls_running ON calls (seq) WHERE status = 'running';
CREATE INDEX calls_with_cost ON calls (ended_at, cost_usd) WHERE cost_usd IS NOT NULL;

-- The report that was sent for a call, to send again to whoever asks.
CREATE TABLE reports (
    call  INTEGER PRIMARY KEY REFERENCES calls ON DELETE CASCADE,
    at    INTEGER NOT NULL,
    frame BLOB NOT NULL
);
CREATE INDEX reports_by_time ON reports (at);

CREATE TABLE contexts (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
