//! Sets of lanes.

/// Lanes are computed, or skipped, so many at a time.
pub(super) const CHUNK: usize = 32;
pub(super) const MAX_CHUNKS: usize = 32;

/// The numbers of the bits that are set in a word.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Bits(pub u32);

pub(super) type Chunks = Bits;

impl Bits {
    /// The lowest ones.
    pub fn first(count: usize) -> Self {
        Self(((1u64 << count) - 1) as u32)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lowest = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(lowest as usize)
    }
}

#[derive(Clone, Default)]
pub(super) struct Mask {
    /// Those that have any of the lanes.
    pub chunks: Chunks,
    /// A bit for each lane of those chunks. The others' words mean nothing.
    pub words: [u32; MAX_CHUNKS],
}

impl Mask {
    pub fn first(lanes: usize) -> Self {
        let word = |chunk: usize| Bits::first(lanes.saturating_sub(chunk * CHUNK).min(CHUNK)).0;
        Self { chunks: Chunks::first(lanes.div_ceil(CHUNK)), words: std::array::from_fn(word) }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn clear(&mut self) {
        self.chunks = Chunks::default();
    }

    pub fn has(&self, lane: usize) -> bool {
        self.chunks.0 >> (lane / CHUNK) & self.words[lane / CHUNK] >> (lane % CHUNK) & 1 != 0
    }

    pub fn has_same_lanes(&self, other: &Self) -> bool {
        self.chunks == other.chunks && { self.chunks }.all(|at| self.words[at] == other.words[at])
    }

    #[inline(always)]
    pub fn lanes(&self) -> impl Iterator<Item = usize> {
        self.chunks.flat_map(|chunk| Bits(self.words[chunk]).map(move |lane| chunk * CHUNK + lane))
    }

    pub fn add(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        for chunk in other.chunks {
            let own = if self.chunks.0 >> chunk & 1 != 0 { self.words[chunk] } else { 0 };
            self.words[chunk] = own | other.words[chunk];
        }
        self.chunks.0 |= other.chunks.0;
    }

    /// Moves the lanes that `chosen` gives for each chunk to another mask, in place of what that had.
    #[inline(always)]
    pub fn split(&mut self, taken: &mut Self, chosen: impl Fn(usize) -> u32) {
        let mut going = 0;
        let mut staying = 0;
        for chunk in self.chunks {
            let word = self.words[chunk] & chosen(chunk);
            taken.words[chunk] = word;
            self.words[chunk] ^= word;
            going |= u32::from(word != 0) << chunk;
            staying |= u32::from(self.words[chunk] != 0) << chunk;
        }
        taken.chunks = Bits(going);
        self.chunks = Bits(staying);
    }
}
