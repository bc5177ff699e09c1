//! `larder generate`: files made from the definitions of the commands and the keys.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Subcommand, ValueHint};
use clap_complete::Shell;

use super::{Cli, Exit};
use crate::config::json_schema;

#[derive(Subcommand)]
pub enum GenerateArgs {
    /// Print a shell's completion script
    Completions { shell: Shell },
    /// Write a man page for each command
    Man {
        #[arg(value_hint = ValueHint::DirPath)]
        directory: PathBuf,
    },
    /// Print the config file's JSON schema
    Schema,
}

impl GenerateArgs {
    pub fn run(self) -> Exit {
        match self {
            GenerateArgs::Completions { shell } => {
                // Writing straight to a closed pipe would panic.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "larder", &mut script);
                io::stdout().write_all(&script)?;
            }
            GenerateArgs::Man { directory } => fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
                .map_err(|error| format!("{}: {error}", directory.display()))?,
            GenerateArgs::Schema => io::stdout().write_all(json_schema().as_bytes())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
