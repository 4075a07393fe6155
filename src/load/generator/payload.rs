//! What clients say: one loop of random lines, which each client starts at a place of its own.
//!
//! A line is sent straight from the payload and its echo is compared with it, so nothing is
//! built or kept for a line. No line is like the one before it, unless it is a lone newline.

use alloc::vec;
use alloc::vec::Vec;

/// Small enough to stay in a core's cache.
const TARGET_BYTES: usize = 128 * 1024;
const MIN_LINES: usize = 5;
/// How many lines apart neighbours start, so that a reply sent to the wrong one shows. A prime.
const STAGGER: usize = 1009;

pub struct Payload {
    bytes: Vec<u8>,
    line_bytes: usize,
}

impl Payload {
    pub fn new(line_bytes: usize) -> Self {
        // An odd number, so that no usual depth of pipeline is a whole turn.
        let lines = (TARGET_BYTES / line_bytes).max(MIN_LINES) | 1;
        let mut bytes = vec![0; lines * line_bytes];
        fastrand::Rng::with_seed(15213).fill(&mut bytes);
        bytes.iter_mut().for_each(|byte| *byte = b'0' + *byte % 64);
        for (index, line) in bytes.chunks_mut(line_bytes).enumerate() {
            // The first line follows the last, so it has a mark that no other has.
            line[0] = if index == 0 { b'#' } else { b'a' + (index % 26) as u8 };
            line[line_bytes - 1] = b'\n';
        }
        Self { bytes, line_bytes }
    }

    pub fn line_bytes(&self) -> u64 {
        self.line_bytes as u64
    }

    /// Where the client of this number starts.
    pub fn start(&self, client: usize) -> u64 {
        (client * STAGGER) as u64 * self.line_bytes()
    }

    /// The bytes from `position`: `most` of them, or fewer where the loop joins.
    #[inline]
    pub fn at(&self, position: u64, most: u64) -> &[u8] {
        let rest = &self.bytes[(position % self.bytes.len() as u64) as usize..];
        &rest[..rest.len().min(most as usize)]
    }

    /// How far into `echo` it first differs from the bytes at `position`.
    #[inline]
    pub fn difference(&self, position: u64, echo: &[u8]) -> Option<u64> {
        let mut same = 0;
        while same < echo.len() {
            let ours = self.at(position + same as u64, (echo.len() - same) as u64);
            let theirs = &echo[same..same + ours.len()];
            if ours != theirs {
                return Some((same + ours.iter().zip(theirs).position(|(a, b)| a != b)?) as u64);
            }
            same += ours.len();
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_have_their_length_and_differ_from_their_neighbours() {
        for length in [2, 3, 64, 5000, 200_000] {
            let payload = Payload::new(length);
            let twice = payload.bytes.repeat(2);
            let lines: Vec<_> = twice.split_inclusive(|&byte| byte == b'\n').collect();
            assert!(lines.iter().all(|line| line.len() == length));
            assert!(lines.windows(2).all(|pair| pair[0] != pair[1]));
        }
    }

    #[test]
    fn any_changed_bit_is_found_even_across_the_join() {
        let payload = Payload::new(100);
        let mut random = fastrand::Rng::with_seed(7);
        let thrice = payload.bytes.repeat(3);
        for _ in 0..200 {
            let position = random.usize(..payload.bytes.len());
            let mut echo = thrice[position..][..random.usize(1..2 * payload.bytes.len())].to_vec();
            assert_eq!(payload.difference(position as u64, &echo), None);
            let changed = random.usize(..echo.len());
            echo[changed] ^= 1 << random.u32(..8);
            assert_eq!(payload.difference(position as u64, &echo), Some(changed as u64));
        }
    }
}
