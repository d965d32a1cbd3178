//! Tables in the manner of kubectl. The last column is free text. Columns that do not fit move under their row.

use std::mem::take;

use super::{Line, Page, Tone};

const GUTTER: usize = 2;
/// Text that moves under its row is indented by this much.
const INDENT: usize = 4;
/// The room for a last column that is cut: enough to tell rows apart, and the least that is worth showing.
const ENOUGH: usize = 26;
const LEAST: usize = 10;

pub struct Table<const N: usize> {
    rows: Vec<[Line; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self { rows: vec![headings.map(|heading| Line::new(Tone::Faint, heading))] }
    }

    pub fn row(&mut self, cells: [Line; N]) {
        self.rows.push(cells);
    }

    /// Gives each row one line, by cutting the last column. The `spare` columns are left out, in that order, for as long
    /// as it has little room.
    pub fn write_lines(mut self, page: &mut Page, spare: &[usize]) {
        let room = |rows: &[[Line; N]]| {
            let shown = (0..N - 1).filter(|column| rows[0][*column].width() > 0);
            let widths =
                shown.map(|column| rows.iter().map(|row| row[column].width() + GUTTER).max().unwrap_or_default());
            page.width().saturating_sub(widths.sum())
        };
        let wanted = self.rows.iter().map(|row| row[N - 1].width()).max().unwrap_or_default().min(ENOUGH);
        for column in spare {
            if room(&self.rows) < wanted {
                self.rows[0][*column] = Line::default();
            }
        }
        let room = room(&self.rows);
        if room < LEAST {
            self.rows[0][N - 1] = Line::default();
        }
        self.rows.iter_mut().for_each(|row| row[N - 1] = take(&mut row[N - 1]).cut(room.max(LEAST)));
        self.write(page);
    }

    /// Columns with an empty heading are left out.
    pub fn write(self, page: &mut Page) {
        let Some(headings) = self.rows.first().cloned() else { return };
        let shown: Vec<usize> = (0..N).filter(|column| headings[*column].width() > 0).collect();
        let widths: [usize; N] =
            std::array::from_fn(|column| self.rows.iter().map(|row| row[column].width()).max().unwrap_or_default());
        let fits = |count: &usize| {
            shown[..*count].iter().map(|column| widths[*column] + GUTTER).sum::<usize>() - GUTTER <= page.width()
        };
        let (beside, below) = shown.split_at((1..=shown.len()).rfind(fits).unwrap_or(shown.len().min(1)));
        for (index, mut row) in self.rows.into_iter().enumerate() {
            let cells = beside.iter().map(|column| take(&mut row[*column]).pad(widths[*column] + GUTTER));
            page.push(cells.fold(Line::default(), Line::join));
            let Some((&text, labelled)) = below.split_last().filter(|_| index > 0) else { continue };
            let rest = labelled.iter().fold(take(&mut row[text]), |line, column| {
                let label = format!("  {}: ", headings[*column].paint(false).to_lowercase());
                line.then(Tone::Faint, label).join(take(&mut row[*column]))
            });
            page.hang(Line::spaces(INDENT), rest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_that_do_not_fit_move_under_their_row_with_a_label() {
        let mut table = Table::new(["RUN", "", "STATE", "START", "CHANGE"]);
        table.row(["checkout-service-4f7a2", "hidden", "Queued", "in 3h12m", "restart"].map(Into::into));
        let mut page = Page::new(32);
        table.write(&mut page);
        assert_eq!(
            page.paint(false),
            "RUN                     STATE\ncheckout-service-4f7a2  Queued\n    restart  start: in 3h12m\n"
        );
    }
}
