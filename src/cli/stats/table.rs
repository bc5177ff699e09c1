//! Columns of text that fit a width.

use ratatui::text::Span;

use crate::cli::output::printable;

const GAP: usize = 2;
/// Below this the first column says nothing, and it is better to let the line run over.
const NARROWEST: usize = 12;

/// The first column is a name, which gives way when space is short; the others are set right.
pub struct TextTable {
    /// The headings, then the rows.
    cells: Vec<Vec<String>>,
}

impl TextTable {
    pub fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> TextTable {
        let rows = std::iter::once(headings.map(str::to_owned)).chain(rows);
        TextTable {
            cells: rows
                .map(|row| row.iter().map(|cell| printable(cell).to_string()).collect())
                .collect(),
        }
    }

    pub fn rows(&self) -> usize {
        self.cells.len() - 1
    }

    /// The headings and at most `rows` rows. The first heading says if there are more.
    pub fn lines(&self, width: usize, rows: usize) -> Vec<String> {
        let mut cells = self.cells[..=rows.min(self.rows())].to_vec();
        if rows < self.rows() {
            cells[0][0] += &format!(" ({rows} of {})", self.rows());
        }
        let widest = |column: usize| {
            cells
                .iter()
                .map(|row| width_of(&row[column]))
                .max()
                .unwrap_or(0)
        };
        let figures: Vec<usize> = (1..cells[0].len())
            .map(|column| widest(column) + GAP)
            .collect();
        let name = width.saturating_sub(figures.iter().sum()).max(NARROWEST);
        let line = |row: &Vec<String>| {
            let set_right = row[1..]
                .iter()
                .zip(&figures)
                .map(|(cell, &width)| format!("{cell:>width$}"));
            fit(&row[0], name) + &set_right.collect::<String>()
        };
        cells.iter().map(line).collect()
    }
}

fn width_of(text: &str) -> usize {
    Span::raw(text).width()
}

/// Pads `text`, or cuts it with an ellipsis.
fn fit(text: &str, width: usize) -> String {
    let mut fitted = text.to_owned();
    if width_of(text) > width {
        let mut used = 0;
        let fits = |character: &char| {
            used += width_of(character.encode_utf8(&mut [0; 4]));
            used < width
        };
        fitted = text.chars().take_while(fits).chain(['…']).collect();
    }
    let padding = " ".repeat(width.saturating_sub(width_of(&fitted)));
    fitted + &padding
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_wide_names_are_cut_and_figures_stay_aligned() {
        let rows = [["/a", "1"], ["/日本語日本語日本語/", "22"]].map(|row| row.map(str::to_owned));
        let lines = TextTable::new(["PATH", "N"], rows).lines(16, 9);
        assert_eq!(
            lines,
            ["PATH           N", "/a             1", "/日本語日本…  22"]
        );
    }
}
