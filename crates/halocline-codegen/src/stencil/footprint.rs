//! The cells of an array that one update reads.

/// The offsets at which an array is read, on three axes padded at the front.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    offsets: Vec<[i32; 3]>,
}

impl Footprint {
    /// Each offset once, sorted. There are none if the array is only written.
    pub fn offsets(&self) -> &[[i32; 3]] {
        &self.offsets
    }

    /// How far it reaches towards lower indices.
    pub fn low(&self) -> [usize; 3] {
        self.reach(-1)
    }

    /// How far it reaches towards higher indices.
    pub fn high(&self) -> [usize; 3] {
        self.reach(1)
    }

    /// Whether any cell but the one being computed is read.
    pub fn has_offsets(&self) -> bool {
        self.offsets.iter().any(|offset| *offset != [0; 3])
    }

    /// Whether some read is off the cell on two axes at once: a box, not a star.
    pub fn has_corners(&self) -> bool {
        self.offsets
            .iter()
            .any(|offset| offset.iter().filter(|&&by| by != 0).count() > 1)
    }

    pub(super) fn insert(&mut self, offset: [i32; 3]) {
        if let Err(place) = self.offsets.binary_search(&offset) {
            self.offsets.insert(place, offset);
        }
    }

    fn reach(&self, sign: i32) -> [usize; 3] {
        [0, 1, 2].map(|axis| {
            self.offsets
                .iter()
                .fold(0, |far, o| far.max(sign * o[axis])) as usize
        })
    }
}
