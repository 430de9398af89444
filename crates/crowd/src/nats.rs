//! As much of the NATS protocol as the comparison needs. A full client costs too much to hold
//! thousands of.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::MESSAGE_BYTES;

pub struct Client(BufReader<TcpStream>);

impl Client {
    /// Returns once the server has the subscription.
    pub async fn connect(port: u16, subject: &str) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        stream.set_nodelay(true)?;
        let mut client = Self(BufReader::new(stream));
        client.line("INFO").await?;
        let hello = format!("CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\nPING\r\n");
        client.0.write_all(hello.as_bytes()).await?;
        client.line("PONG").await?;
        Ok(client)
    }

    pub async fn idle(mut self) -> Result<()> {
        self.line("MSG").await.map(drop)
    }

    pub async fn echo(mut self) -> Result<()> {
        loop {
            let (head, payload) = self.message().await?;
            self.publish(head.split(' ').nth(3).context("nowhere to reply to")?, &payload).await?;
        }
    }

    pub async fn request(&mut self, subject: &str, inbox: &str) -> Result<()> {
        let payload = [b'x'; MESSAGE_BYTES];
        self.publish(&format!("{subject} {inbox}"), &payload).await?;
        ensure!(self.message().await?.1 == payload, "the reply is not the request");
        Ok(())
    }

    async fn publish(&mut self, subjects: &str, payload: &[u8]) -> Result<()> {
        let head = format!("PUB {subjects} {}\r\n", payload.len());
        Ok(self.0.write_all(&[head.as_bytes(), payload, b"\r\n"].concat()).await?)
    }

    async fn message(&mut self) -> Result<(String, [u8; MESSAGE_BYTES])> {
        let (head, mut payload) = (self.line("MSG").await?, [0; MESSAGE_BYTES]);
        self.0.read_exact(&mut payload).await?;
        self.line("\r\n").await?;
        Ok((head, payload))
    }

    /// The next line but for pings, which must start with `expected`.
    async fn line(&mut self, expected: &str) -> Result<String> {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).await?;
            match line.as_str() {
                "PING\r\n" => self.0.write_all(b"PONG\r\n").await?,
                _ if line.starts_with(expected) => return Ok(line),
                _ => bail!("nats-server sent {line:?} in place of {expected:?}"),
            }
        }
    }
}
