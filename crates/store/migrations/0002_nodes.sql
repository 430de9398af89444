-- What the nodes of one relay tell each other. PostgreSQL only.

-- What each commit changed, for the nodes' memories. `seq` has no gaps, and is in commit order.
CREATE TABLE news (
    seq     BIGINT PRIMARY KEY,
    notices BYTEA NOT NULL
);

-- The rest is unlogged: it costs no sync and leaves no ciphertext in a backup. A crash or a
-- failover empties it, which each node learns from the loss of its own row in `nodes`.
CREATE UNLOGGED TABLE nodes (
    id   TEXT PRIMARY KEY,
    beat BIGINT NOT NULL
);

-- Where each listener is connected, and the socket that it replaced.
CREATE UNLOGGED TABLE sockets (
    line            TEXT PRIMARY KEY,
    node            TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE,
    socket          BIGINT NOT NULL,
    replaced_node   TEXT,
    replaced_socket BIGINT
);
CREATE INDEX sockets_by_node ON sockets (node);

CREATE UNLOGGED TABLE letters (
    seq  BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    node TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE,
    body BYTEA NOT NULL
);
CREATE INDEX letters_by_node ON letters (node, seq);
-- Ciphertext does not compress.
ALTER TABLE letters ALTER body SET STORAGE EXTERNAL;
ALTER TABLE job_ciphertext ALTER frame SET STORAGE EXTERNAL;

-- `full_at` is when the key will have its whole allowance again.
CREATE UNLOGGED TABLE rates (
    key     TEXT PRIMARY KEY,
    full_at BIGINT NOT NULL
);

CREATE UNLOGGED TABLE recent_calls (
    key TEXT NOT NULL,
    at  BIGINT NOT NULL
);
CREATE INDEX recent_calls_by_key ON recent_calls (key, at);
