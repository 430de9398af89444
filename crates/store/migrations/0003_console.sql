-- The console's sign-in links and sessions. `tie` binds one to its holder's key.
CREATE TABLE console_passes (
    secret_hash TEXT PRIMARY KEY,
    kind        TEXT NOT NULL,
    holder      TEXT NOT NULL,
    tie         TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX console_passes_by_age ON console_passes (expires_at);

-- Running totals of the ledger for each line, each org and the whole relay. `band` is a range of
-- durations.
CREATE TABLE traffic (
    reader    TEXT NOT NULL,
    hour      BIGINT NOT NULL,
    band      BIGINT NOT NULL,
    calls     BIGINT NOT NULL,
    completed BIGINT NOT NULL,
    errors    BIGINT NOT NULL,
    PRIMARY KEY (reader, hour, band)
) WITHOUT ROWID;
CREATE INDEX traffic_by_age ON traffic (hour);
