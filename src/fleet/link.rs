//! One connection to NATS, and the stream on it.

use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::{self, Context, stream};
use async_nats::{Client, ConnectOptions};

use super::last_seen::{Continuity, LastSeen};
use super::{Notice, Position};
use crate::BoxError;
use crate::config::Nats;

const TIMEOUT: Duration = Duration::from_secs(3);
/// Two that are missed end the link.
const HEARTBEAT: Duration = Duration::from_secs(2);
pub const BATCH: usize = 256;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Link {
    client: Client,
    context: Context,
    stream: String,
    /// The stream's last message when the link was made.
    pub end: Position,
    /// The same message, with its time.
    pub last: LastSeen,
    first_sequence: u64,
}

impl Link {
    /// Creates the stream if there is none, and leaves one that exists as it is.
    pub async fn open(nats: &Nats) -> Result<Link, BoxError> {
        let client = options(nats).await?.connect(&nats.servers[..]).await?;
        let context = jetstream::ContextBuilder::new()
            .timeout(TIMEOUT)
            .ack_timeout(TIMEOUT)
            .build(client.clone());
        let wanted = stream::Config {
            name: nats.stream.clone(),
            subjects: vec![subject(&nats.stream)],
            num_replicas: nats.replicas,
            max_age: nats.retention,
            ..stream::Config::default()
        };
        let stream = context.get_or_create_stream(wanted).await?;
        let info = stream.cached_info();
        Ok(Link {
            end: Position::start(info.created.unix_timestamp_nanos()).at(info.state.last_sequence),
            last: LastSeen::new(
                info.state.last_sequence,
                info.state.last_timestamp.unix_timestamp_nanos(),
            ),
            first_sequence: info.state.first_sequence,
            stream: nats.stream.clone(),
            client,
            context,
        })
    }

    pub async fn history(&self, seen: LastSeen) -> Result<Continuity, BoxError> {
        if seen == self.last {
            return Ok(Continuity::Kept);
        } else if seen.sequence > self.last.sequence {
            return Ok(Continuity::Lost);
        } else if seen.sequence < self.first_sequence {
            return Ok(Continuity::Expired);
        }
        let stream = self.context.get_stream_no_info(&self.stream).await?;
        match stream.get_raw_message(seen.sequence).await {
            Ok(it) if LastSeen::new(it.sequence, it.time.unix_timestamp_nanos()) == seen => {
                Ok(Continuity::Kept)
            }
            Ok(_) => Ok(Continuity::Lost),
            Err(error) if error.kind() == stream::RawMessageErrorKind::NoMessageFound => {
                Ok(Continuity::Expired)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Resolves once the stream has stored it.
    pub async fn publish(&self, notice: &Notice) -> Result<Position, BoxError> {
        let payload = notice.encode().into();
        let publish = async {
            let sent = self.context.publish(subject(&self.stream), payload).await?;
            sent.await
        };
        let stored = tokio::time::timeout(TIMEOUT, publish).await??;
        Ok(self.end.at(stored.sequence))
    }

    /// The messages after `position`, and whether there are any yet. The consumer is not durable:
    /// the position lives with the cache that it describes, and a node that is gone leaves nothing.
    pub async fn read_after(&self, position: Position) -> Result<(pull::Stream, bool), BoxError> {
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence {
                start_sequence: position.sequence() + 1,
            },
            ack_policy: AckPolicy::None,
            inactive_threshold: Duration::from_secs(30),
            memory_storage: true,
            num_replicas: 1,
            ..pull::Config::default()
        };
        let consumer = (self.context.create_consumer_on_stream(config, &self.stream)).await?;
        let messages = (consumer.stream())
            .max_messages_per_batch(BATCH)
            .max_bytes_per_batch(BATCH_BYTES)
            .heartbeat(HEARTBEAT)
            .messages();
        Ok((messages.await?, consumer.cached_info().num_pending > 0))
    }
}

fn subject(stream: &str) -> String {
    format!("larder.purge.{stream}")
}

/// Files are read anew, off the event loop, for each connection.
async fn options(nats: &Nats) -> Result<ConnectOptions, BoxError> {
    let mut options = ConnectOptions::new()
        .name("larder")
        .connection_timeout(TIMEOUT)
        .require_tls(nats.ca_file.is_some() || nats.client_certificate.is_some());
    if let Some(secret) = &nats.password {
        let secret = secret.expose().to_owned();
        options = match &nats.user {
            Some(user) => options.user_and_password(user.clone(), secret),
            None => options.token(secret),
        };
    }
    if let Some(path) = &nats.credentials_file {
        let read = options.credentials_file(path).await;
        options = read.map_err(|error| format!("{}: {error}", path.display()))?;
    }
    if let Some(path) = &nats.ca_file {
        options = options.add_root_certificates(path.clone());
    }
    if let Some(path) = &nats.client_certificate {
        options = options.add_client_certificate(path.clone(), path.clone());
    }
    Ok(options)
}
