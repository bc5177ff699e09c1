//! Prints objects one at a time, in any of the three forms.

use std::collections::HashSet;
use std::io::{self, Write};

use crate::cli::output::{FAINT, STRONG, bytes, counted, printable, span, styled};
use crate::inspect::ListedObject;
use crate::metrics::redact_query;

pub enum Form {
    /// With the URLs already printed that have variants.
    Urls(HashSet<Box<str>>),
    /// For people, who paste it, so without the secrets in queries.
    Table,
    Json,
}

pub struct Printer<'a> {
    out: &'a mut dyn Write,
    form: Form,
    objects: u64,
    bytes: u64,
}

impl<'a> Printer<'a> {
    pub fn new(out: &'a mut dyn Write, form: Form) -> Printer<'a> {
        Printer {
            out,
            form,
            objects: 0,
            bytes: 0,
        }
    }

    pub fn print(&mut self, object: &ListedObject) -> io::Result<()> {
        let is_first = self.objects == 0;
        self.objects += 1;
        self.bytes += object.stored_bytes;
        match &mut self.form {
            Form::Urls(printed) => {
                if object.variant.is_none() || printed.insert(object.url.clone()) {
                    writeln!(self.out, "{}", printable(&object.url))?;
                }
                Ok(())
            }
            Form::Json => {
                self.out.write_all(if is_first { b"[\n" } else { b",\n" })?;
                Ok(serde_json::to_writer(&mut *self.out, object)?)
            }
            Form::Table => {
                if is_first {
                    writeln!(
                        self.out,
                        "{}",
                        styled(STRONG, "      SIZE       AGE  FRESH FOR  URL")
                    )?;
                }
                let (size, age) = (
                    bytes(object.stored_bytes),
                    span(object.age.unwrap_or_default().into()),
                );
                write!(
                    self.out,
                    "{size:>10}  {age:>8}  {:>9}  {}",
                    time_left(object),
                    printable(&redact_query(&object.url))
                )?;
                match remarks(object).join(", ") {
                    remarks if remarks.is_empty() => writeln!(self.out),
                    remarks => writeln!(self.out, "  {}", styled(FAINT, &format!("({remarks})"))),
                }
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.form {
            Form::Urls(_) => Ok(()),
            Form::Table => write_total(self.out, self.objects, self.bytes),
            Form::Json => writeln!(self.out, "{}]", if self.objects == 0 { "[" } else { "\n" }),
        }
    }
}

fn time_left(object: &ListedObject) -> String {
    match object.ttl {
        None => "no route".to_owned(),
        Some(seconds @ 1..) => span(seconds.into()),
        Some(_) => "stale".to_owned(),
    }
}

fn remarks(object: &ListedObject) -> Vec<String> {
    let status = object
        .status
        .filter(|&status| status != 200)
        .map(|status| format!("status {status}"));
    let part =
        (object.stored_bytes < object.size).then(|| format!("part of {}", bytes(object.size)));
    let purged = object.soft_purged.then(|| "soft-purged".to_owned());
    [
        object.variant.as_deref().map(str::to_owned),
        status,
        part,
        purged,
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub fn write_total(out: &mut dyn Write, objects: u64, size: u64) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        styled(
            FAINT,
            &format!("{}, {}", counted(objects, "object"), bytes(size))
        )
    )
}
