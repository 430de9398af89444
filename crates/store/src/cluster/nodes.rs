use agentcall_core::id::NodeId;
use agentcall_core::name::Address;
use sqlx::any::AnyRow;

use crate::row::Columns;
use crate::{Connection, Db, Result};

/// One socket on one node.
#[derive(Clone, Copy)]
pub struct Place {
    pub node: NodeId,
    pub socket: i64,
}

impl<C: Connection> Db<C> {
    pub async fn add_node(&mut self, node: NodeId) -> Result<()> {
        let query = sqlx::query("INSERT INTO nodes VALUES ($1, 0)").bind(node.to_string());
        query.execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn nodes(&mut self) -> Result<Vec<NodeId>> {
        let rows = sqlx::query("SELECT id FROM nodes").fetch_all(&mut *self.0).await?;
        rows.iter().map(|row| row.parsed("id")).collect()
    }

    /// Counts one beat of `node`, and returns the beats of every node that is on the roll.
    pub async fn beat(&mut self, node: NodeId) -> Result<Vec<(NodeId, i64)>> {
        let sql = "WITH own AS (UPDATE nodes SET beat = beat + 1 WHERE id = $1)
                   SELECT id, beat FROM nodes";
        let rows = sqlx::query(sql).bind(node.to_string()).fetch_all(&mut *self.0).await?;
        rows.iter().map(|row| Ok((row.parsed("id")?, row.number("beat")?))).collect()
    }

    /// Its sockets and letters go with it.
    pub async fn remove_node(&mut self, node: NodeId) -> Result<()> {
        let query = sqlx::query("DELETE FROM nodes WHERE id = $1").bind(node.to_string());
        query.execute(&mut *self.0).await?;
        Ok(())
    }

    /// Returns the place that the line had before.
    pub async fn plug_in(&mut self, line: &Address, at: Place) -> Result<Option<Place>> {
        let sql = "INSERT INTO sockets (line, node, socket) VALUES ($1, $2, $3)
                   ON CONFLICT (line) DO UPDATE
                   SET node = $2, socket = $3,
                       replaced_node = sockets.node, replaced_socket = sockets.socket
                   RETURNING replaced_node AS node, replaced_socket AS socket";
        let query = sqlx::query(sql).bind(line.to_string()).bind(at.node.to_string());
        let rows = query.bind(at.socket).fetch_all(&mut *self.0).await?;
        rows.first().map_or(Ok(None), place)
    }

    pub async fn unplug(&mut self, line: &Address, socket: i64) -> Result<()> {
        let query = sqlx::query("DELETE FROM sockets WHERE line = $1 AND socket = $2");
        query.bind(line.to_string()).bind(socket).execute(&mut *self.0).await?;
        Ok(())
    }

    pub async fn place_of(&mut self, line: &Address) -> Result<Option<Place>> {
        let query = sqlx::query("SELECT node, socket FROM sockets WHERE line = $1");
        let row = query.bind(line.to_string()).fetch_optional(&mut *self.0).await?;
        row.as_ref().map_or(Ok(None), place)
    }
}

fn place(row: &AnyRow) -> Result<Option<Place>> {
    let place = row.optional("node")?.zip(row.optional_number("socket")?);
    Ok(place.map(|(node, socket)| Place { node, socket }))
}
