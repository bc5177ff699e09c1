//! Hands each package of a run to its kind's client.

use super::client::{Done, MirrorClient, Shared};
use super::{Form, PackageRequest, cargo, go, huggingface, npm, oci, pypi};
use crate::inspect::MirrorSummary;
use crate::inspect::address::excerpt;
use crate::warm::{Destination, Problem, Run, UrlOutcome};

pub struct Packages {
    mirrors: Vec<MirrorSummary>,
    shared: Shared,
}

impl Packages {
    pub fn new(mirrors: Vec<MirrorSummary>, concurrency: usize) -> Packages {
        let shared = Shared::new(concurrency);
        Packages { mirrors, shared }
    }

    /// `line` is a [`PackageRequest`].
    pub async fn warm(&self, run: &Run<impl Destination>, line: &str) -> Vec<Problem> {
        run.summary().packages += 1;
        let (request, mirror) = match self.parse(line) {
            Ok(parsed) => parsed,
            Err(cause) => {
                let outcome = UrlOutcome::Failed { cause };
                run.summary().count_for_package(&outcome);
                let (url, label) = (excerpt(line), String::new());
                return vec![Problem {
                    url,
                    label,
                    outcome,
                }];
            }
        };
        let client = MirrorClient::new(run, &self.shared, mirror, &request);
        let _: Done = match &request.package.form {
            Form::Npm { at_usual_path } => npm::warm(&client, *at_usual_path).await,
            Form::Python { files } => pypi::warm(&client, files).await,
            Form::Crate => cargo::warm(&client).await,
            Form::GoModule | Form::GoMod => go::warm(&client).await,
            Form::Image => oci::warm(&client).await,
            Form::Model | Form::Dataset => huggingface::warm(&client).await,
        };
        client.into_problems()
    }

    fn parse(&self, line: &str) -> Result<(PackageRequest, &MirrorSummary), String> {
        let request: PackageRequest = serde_json::from_str(line).map_err(|it| it.to_string())?;
        request.package.validate()?;
        let (name, kind) = (&request.mirror, request.package.kind());
        let mirror = (self.mirrors.iter()).find(|it| it.name == *name && it.kind == kind);
        let mirror =
            mirror.ok_or_else(|| format!("no {kind} mirror is named {:?}", excerpt(name)))?;
        Ok((request, mirror))
    }
}
