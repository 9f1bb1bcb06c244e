//! The plan of a COPY's reading, and how its files are shared among slices.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{FileFormat, S3Access};
use crate::files::{FileAccess, InputFile};
use crate::ids::SliceId;
use crate::table::Column;

/// A file is not cut closer than this to either end.
const MIN_PIECE_BYTES: u64 = 128 << 10;

/// Reads a COPY's input into rows of `columns`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadSpec {
    pub table_name: String,
    /// The columns that the input's fields map to, by position.
    pub columns: Vec<Column>,
    pub format: FileFormat,
    pub input: LoadInput,
    /// The load fails once it has rejected this many rows.
    pub max_errors: u64,
    /// NOLOAD: the rows are checked, and go no further.
    pub discards_rows: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LoadInput {
    Files {
        access: FileAccess,
        s3: S3Access,
        pieces: Vec<(SliceId, Vec<Piece>)>,
    },
    /// The leader deals [`super::Chunk`]s to the slices.
    Stdin,
}

/// One slice's share of a file: the text rows that end in `bytes`, or the Parquet row groups
/// whose middle lies there. Pieces that tile a file hold each of its rows once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub file: InputFile,
    pub bytes: Range<u64>,
}

impl LoadSpec {
    /// One that the first bad row fails.
    pub fn new(
        table_name: impl Into<String>,
        columns: Vec<Column>,
        format: FileFormat,
        input: LoadInput,
    ) -> Self {
        Self {
            table_name: table_name.into(),
            columns,
            format,
            input,
            max_errors: 1,
            discards_rows: false,
        }
    }

    pub fn reads_stdin(&self) -> bool {
        matches!(self.input, LoadInput::Stdin)
    }
}

impl LoadInput {
    /// Gives each slice about as many bytes of `files` as the next.
    pub fn shared(
        access: FileAccess,
        s3: S3Access,
        files: &[InputFile],
        format: &FileFormat,
        slices: &[SliceId],
    ) -> Self {
        let pieces = match format.can_split() {
            true => share(files, slices),
            false => share_whole(files, slices),
        };
        Self::Files { access, s3, pieces }
    }
}

/// The largest file first, each to the slice that has least.
fn share_whole(files: &[InputFile], slices: &[SliceId]) -> Vec<(SliceId, Vec<Piece>)> {
    let mut files = Vec::from_iter(files.iter().filter(|file| file.size > 0));
    files.sort_by_key(|file| std::cmp::Reverse(file.size));
    let mut shares = vec![(0, Vec::new()); slices.len()];
    for file in files {
        if let Some((bytes, pieces)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes += file.size;
            pieces.push(Piece {
                file: file.clone(),
                bytes: 0..file.size,
            });
        }
    }
    slices
        .iter()
        .copied()
        .zip(shares.into_iter().map(|(_, pieces)| pieces))
        .collect()
}

/// Lays the files end to end, and gives each slice an equal run of their bytes.
fn share(files: &[InputFile], slices: &[SliceId]) -> Vec<(SliceId, Vec<Piece>)> {
    let total: u64 = files.iter().map(|file| file.size).sum();
    let run = total.div_ceil(slices.len().max(1) as u64);
    let run = run.max(MIN_PIECE_BYTES);
    let mut shares: Vec<_> = slices.iter().map(|&slice| (slice, Vec::new())).collect();
    let mut file_start = 0;
    for file in files {
        // Where in this file the run of the `index`th slice starts.
        let cut = |index: u64| match (index * run).saturating_sub(file_start) {
            0 => 0,
            cut if cut + MIN_PIECE_BYTES > file.size => file.size,
            cut if cut < MIN_PIECE_BYTES => 0,
            cut => cut,
        };
        for (index, (_, pieces)) in (0..).zip(&mut shares) {
            let bytes = cut(index)..cut(index + 1);
            if !bytes.is_empty() {
                let file = file.clone();
                pieces.push(Piece { file, bytes });
            }
        }
        file_start += file.size;
    }
    shares
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::files::Place;

    #[test]
    fn pieces_tile_every_file_and_slices_get_equal_work() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let file = |index: usize| {
                let limit = 1 << random.random_range(0..32);
                InputFile {
                    name: index.to_string(),
                    size: random.random_range(0..limit),
                    place: Place::Imported("".into()),
                }
            };
            let files: Vec<_> = (0..5).map(file).collect();
            let slices: Vec<_> = (0..random.random_range(1..9)).map(SliceId).collect();
            let shares = share(&files, &slices);

            for file in &files {
                let pieces = shares.iter().flat_map(|(_, pieces)| pieces);
                let pieces = pieces.filter(|piece| piece.file.name == file.name);
                let end = pieces.fold(0, |end, piece| {
                    assert_eq!(piece.bytes.start, end);
                    piece.bytes.end
                });
                assert_eq!(end, file.size);
            }
            let mean = files.iter().map(|file| file.size).sum::<u64>() / slices.len() as u64;
            for (_, pieces) in &shares {
                let bytes: u64 = pieces.iter().map(|p| p.bytes.end - p.bytes.start).sum();
                assert!(bytes <= mean + 3 * MIN_PIECE_BYTES);
            }
        }
    }
}
