//! Connect Four.

use std::fmt;

pub const ROWS: usize = 6;
pub const COLUMNS: usize = 7;

/// Each column takes one bit more than its rows, so that no line wraps into the next.
const HEIGHT: usize = ROWS + 1;

/// A position, as the player who is to move sees it.
#[derive(Clone, Copy, Default)]
pub struct Board {
    own: u64,
    other: u64,
}

fn cell(row: usize, column: usize) -> u64 {
    1 << (column * HEIGHT + row)
}

impl Board {
    pub fn moves_made(self) -> usize {
        (self.own | self.other).count_ones() as usize
    }

    pub fn is_open(self, column: usize) -> bool {
        column < COLUMNS && (self.own | self.other) & cell(ROWS - 1, column) == 0
    }

    pub fn open_columns(self) -> impl Iterator<Item = usize> {
        (0..COLUMNS).filter(move |&column| self.is_open(column))
    }

    pub fn after(self, column: usize) -> Self {
        let filled = self.own | self.other;
        Self { own: self.other, other: self.own | (filled + cell(0, column)) & !filled }
    }

    pub fn after_random_move(self, rng: &mut fastrand::Rng) -> Self {
        let nth = rng.usize(..self.open_columns().count());
        self.open_columns().nth(nth).map_or(self, |column| self.after(column))
    }

    /// Once the game is over: -1 if the player to move has lost, or 0 for a draw.
    pub fn outcome(self) -> Option<f32> {
        let has_four = |step: usize| {
            let pairs = self.other & self.other >> step;
            pairs & pairs >> (2 * step) != 0
        };
        match [1, HEIGHT - 1, HEIGHT, HEIGHT + 1].into_iter().any(has_four) {
            true => Some(-1.0),
            false => (self.moves_made() == ROWS * COLUMNS).then_some(0.0),
        }
    }

    pub fn mirrored(self) -> Self {
        let mirror = |stones: u64| {
            let moved = |column: usize| {
                (stones >> (column * HEIGHT) & ((1 << ROWS) - 1))
                    << ((COLUMNS - 1 - column) * HEIGHT)
            };
            (0..COLUMNS).map(moved).sum()
        };
        Self { own: mirror(self.own), other: mirror(self.other) }
    }

    /// `[3, ROWS, COLUMNS]`: the mover's stones, the other's, and ones, which show where the edge is.
    pub fn planes(self) -> impl Iterator<Item = f32> {
        let plane = |stones: u64| {
            (0..ROWS * COLUMNS)
                .map(move |at| f32::from(stones & cell(at / COLUMNS, at % COLUMNS) != 0))
        };
        [self.own, self.other, u64::MAX].into_iter().flat_map(plane)
    }
}

/// The first player is X.
impl fmt::Display for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = if self.moves_made().is_multiple_of(2) { self.own } else { self.other };
        for row in (0..ROWS).rev() {
            for cell in (0..COLUMNS).map(|column| cell(row, column)) {
                let is_filled = (self.own | self.other) & cell != 0;
                f.write_str(if first & cell != 0 {
                    " X"
                } else if is_filled {
                    " O"
                } else {
                    " ."
                })?;
            }
            writeln!(f)?;
        }
        (1..=COLUMNS).try_for_each(|column| write!(f, " {column}"))
    }
}
