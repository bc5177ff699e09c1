//! `larder top`: the cache, live.

mod live;
mod screen;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::live::Live;
use super::Exit;
use super::stats::Poll;
use super::stats::sections::Ranking;
use super::target::{CacheLocation, Fallible, block_on};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct TopArgs {
    #[command(flatten)]
    target: CacheLocation,
}

enum Update {
    Poll(Poll),
    Resized,
    Rank(Ranking),
    Quit,
}

impl TopArgs {
    pub fn run(self) -> Exit {
        let nodes = self.target.daemons()?;
        if !io::stdout().is_terminal() {
            return Err("top needs a terminal; `larder stats` prints the same figures once".into());
        }
        let first = block_on(async { io::Result::Ok(Poll::of(&nodes).await) })?;
        if first.sum().nodes == 0 {
            return Err(format!("no figures from {}", first.failures().join("; ")).into());
        }
        let mut terminal = ratatui::try_init()?;
        let outcome = block_on(self.follow(&mut terminal, &first));
        // A terminal that has hung up cannot be restored, and nobody is there to tell.
        let _ = ratatui::try_restore();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    async fn follow(self, terminal: &mut DefaultTerminal, first: &Poll) -> Fallible<()> {
        let (sender, mut updates) = mpsc::channel(8);
        let mut terminated = signal(SignalKind::terminate())?;
        let keys = sender.clone();
        std::thread::spawn(move || while keys.blocking_send(next_from_terminal()).is_ok() {});
        tokio::task::spawn_local(async move {
            while sender.send(self.next_poll().await).await.is_ok() {}
        });
        let mut live = Live::default();
        live.update(first);
        loop {
            terminal.draw(|frame| screen::draw(frame, &live))?;
            tokio::select! {
                _ = terminated.recv() => return Ok(()),
                update = updates.recv() => match update {
                    Some(Update::Poll(poll)) => live.update(&poll),
                    Some(Update::Resized) => {}
                    Some(Update::Rank(ranking)) => live.ranking = ranking,
                    Some(Update::Quit) | None => return Ok(()),
                },
            }
        }
    }

    /// Finds the daemon anew each time, since a restart changes its token.
    async fn next_poll(&self) -> Update {
        tokio::time::sleep(INTERVAL).await;
        Update::Poll(match self.target.daemons() {
            Ok(nodes) => Poll::of(&nodes).await,
            Err(error) => Poll(vec![Err(error.to_string())]),
        })
    }
}

fn next_from_terminal() -> Update {
    loop {
        match event::read() {
            Ok(Event::Key(key)) => match (key.code, key.modifiers) {
                (KeyCode::Char('q' | 'Q') | KeyCode::Esc, _)
                | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                    return Update::Quit;
                }
                (KeyCode::Char('b'), _) => return Update::Rank(Ranking::Bytes),
                (KeyCode::Char('r'), _) => return Update::Rank(Ranking::Requests),
                _ => {}
            },
            Ok(Event::Resize(..)) => return Update::Resized,
            Ok(_) => {}
            Err(_) => return Update::Quit,
        }
    }
}
