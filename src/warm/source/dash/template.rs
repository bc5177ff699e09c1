//! A segment template, such as `$RepresentationID$/$Number%05d$.m4s`.

use dash_mpd_core::Representation;

use super::timing::Segment;
use crate::inspect::address::excerpt;
use crate::warm::source::reference::{REFERENCE_LIMIT, TOO_LONG};

enum Part {
    Text(String),
    /// One of a segment's numbers, with its least width.
    Number(fn(Segment) -> u64, usize),
}

pub struct Template(Vec<Part>);

impl Template {
    pub fn parse(text: &str, representation: &Representation) -> Result<Template, String> {
        let (mut parts, mut length) = (Vec::new(), text.len());
        let mut pieces = text.split('$');
        while let Some(plain) = pieces.next() {
            if length > REFERENCE_LIMIT {
                return Err(TOO_LONG.into());
            }
            parts.push(Part::Text(plain.to_owned()));
            let Some(identifier) = pieces.next() else {
                return Ok(Template(parts));
            };
            let part = Part::parse(identifier, representation)?;
            length += match &part {
                Part::Text(text) => text.len(),
                Part::Number(_, width) => *width,
            };
            parts.push(part);
        }
        Err(format!("a $ in {:?} is not closed", excerpt(text)))
    }

    /// Whether each segment has a name of its own.
    pub fn varies(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Number(..)))
    }

    pub fn fill(&self, segment: Segment) -> String {
        let mut name = String::new();
        for part in &self.0 {
            match *part {
                Part::Text(ref text) => name.push_str(text),
                Part::Number(number, width) => name += &format!("{:0width$}", number(segment)),
            }
        }
        name
    }
}

impl Part {
    fn parse(identifier: &str, representation: &Representation) -> Result<Part, String> {
        let unknown = || format!("${}$ is no identifier of DASH", excerpt(identifier));
        let lacks = |name| format!("the template needs the representation's {name}");
        let (name, format) = identifier.split_once('%').unwrap_or((identifier, "d"));
        let width = match format.strip_suffix(['d', 'i', 'u']).ok_or_else(unknown)? {
            "" => 0,
            width => usize::from(width.parse::<u8>().map_err(|_| unknown())?),
        };
        Ok(match name {
            "" => Part::Text("$".to_owned()),
            "RepresentationID" => Part::Text(representation.id.clone().ok_or_else(|| lacks("id"))?),
            "Bandwidth" => {
                let bandwidth = representation.bandwidth.ok_or_else(|| lacks("bandwidth"))?;
                Part::Text(format!("{bandwidth:0width$}"))
            }
            "Number" => Part::Number(|segment| segment.number, width),
            "Time" => Part::Number(|segment| segment.time, width),
            "SubNumber" => Part::Number(|segment| segment.part, width),
            _ => return Err(unknown()),
        })
    }
}
