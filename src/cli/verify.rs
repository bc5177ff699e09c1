//! `larder verify`.

use std::io;
use std::process::ExitCode;

use clap::Args;
use http::Request;

use super::Exit;
use super::output::{self, BAD, DOUBTFUL, GOOD, bytes, count, counted, printable, styled};
use super::target::{CacheLocation, Fallible, Need};
use crate::admin::scan::{VerifyEvent, VerifyReport};
use crate::admin::{AdminClient, ApiBody};

pub const NOTES: &str = "\
Damage is never served, with or without this command: it costs a miss when it is met.
On a mirror, whole bodies are also checked against the digests that their URLs name.
The exit status is 1 if damage was found and left in place, or if a disk is out of service.";

#[derive(Args)]
pub struct VerifyArgs {
    /// Drop what is damaged, so that it is fetched again
    #[arg(long)]
    repair: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
}

impl VerifyArgs {
    pub fn run(self) -> Exit {
        let verified = self
            .target
            .run(Need::Contents, async |client| self.follow(&client).await)?;
        if self.json {
            output::json(&verified)?;
        } else {
            print(&verified)?;
        }
        let is_sound = verified.damaged == 0 || verified.repaired;
        Ok(if is_sound && verified.unchecked.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    async fn follow(&self, client: &AdminClient) -> Fallible<VerifyReport> {
        let request =
            Request::post(format!("/verify?repair={}", self.repair)).body(ApiBody::default())?;
        let mut events = client.events(request).await?;
        let bar = output::progress_bar();
        loop {
            match events
                .next()
                .await?
                .ok_or("the check ended without a result")?
            {
                VerifyEvent::Progress {
                    objects,
                    bytes: size,
                    damaged,
                    total,
                } => {
                    bar.set_length(total.max(objects));
                    bar.set_position(objects);
                    bar.set_message(format!("{}, {} damaged", bytes(size), count(damaged)));
                }
                VerifyEvent::Done(verified) => return Ok(verified),
            }
        }
    }
}

fn print(verified: &VerifyReport) -> io::Result<()> {
    for damage in verified.unchecked.iter().chain(&verified.damage) {
        let object = damage
            .url
            .as_ref()
            .map(|url| format!("{url}: "))
            .unwrap_or_default();
        output::line(printable(&format!(
            "{object}{} ({})",
            damage.cause, damage.file
        )))?;
    }
    if let unlisted @ 1.. = verified
        .damaged
        .saturating_sub(verified.damage.len() as u64)
    {
        output::line(format_args!("and {} more", count(unlisted)))?;
    }
    if verified.dropped_at_start > 0 {
        let files = counted(verified.dropped_at_start, "segment file");
        output::line(styled(
            DOUBTFUL,
            &format!("Opening the directory dropped {files} that could not be read."),
        ))?;
    }
    let result = match (verified.damaged, verified.repaired) {
        (0, _) => styled(GOOD, "all sound"),
        (damaged, true) => styled(DOUBTFUL, &format!("{} damaged and dropped", count(damaged))),
        (damaged, false) => styled(
            BAD,
            &format!("{} damaged; --repair drops them", count(damaged)),
        ),
    };
    let unchecked = match verified.unchecked.len() as u64 {
        0 => String::new(),
        disks => format!("; {} not checked", counted(disks, "disk")),
    };
    output::line(format_args!(
        "Checked {} ({}): {result}{unchecked}",
        counted(verified.objects, "object"),
        bytes(verified.bytes)
    ))
}
