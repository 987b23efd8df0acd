//! A convolution in strips of rows, each of which overwrites input that the earlier ones have used up.

use std::ops::Range;

use stridewise::window::Axis;
use stridewise_ops::ALIGN;

/// The rows of a convolution that can run in strips.
#[derive(Clone)]
pub struct Rows {
    pub axis: Axis,
    /// The bytes of one row of the input.
    pub input_len: usize,
    /// Those of one row of the output.
    pub output_len: usize,
}

#[derive(Clone)]
pub struct Strips {
    /// The input rows and the output rows of each.
    pub rows: Vec<[Range<usize>; 2]>,
    /// How many bytes before the input the output starts.
    pub lead: usize,
}

impl Rows {
    /// At most `most` strips, with the shortest lead that they can have.
    pub fn strips(&self, most: usize) -> Option<Strips> {
        let mut leads = 0..(self.axis.output() * self.output_len).div_ceil(ALIGN);
        while !leads.is_empty() {
            let middle = leads.start.midpoint(leads.end);
            match self.with_lead(middle * ALIGN, most) {
                Some(_) => leads.end = middle,
                None => leads.start = middle + 1,
            }
        }
        self.with_lead(leads.end * ALIGN, most)
    }

    /// Makes each strip as long as the free bytes allow.
    fn with_lead(&self, lead: usize, most: usize) -> Option<Strips> {
        let (mut rows, mut done, count) = (Vec::new(), 0, self.axis.output());
        while done < count {
            let free = lead + self.axis.reads(done..count).start * self.input_len;
            let end = count.min(free / self.output_len);
            if end <= done || rows.len() == most {
                return None;
            }
            rows.push([self.axis.reads(done..end), done..end]);
            done = end;
        }
        Some(Strips { rows, lead })
    }
}
