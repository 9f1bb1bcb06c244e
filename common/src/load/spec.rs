//! The plan of the reading that a COPY or a scan of an external table does, and how its files are shared among slices.

use std::ops::Range;

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};

use super::{FileFormat, S3Access};
use crate::files::{FileAccess, InputFile};
use crate::ids::{QueryId, SliceId};
use crate::table::{Column, schema_of};

/// A file is not cut closer than this to either end.
const MIN_PIECE_BYTES: u64 = 128 << 10;

/// Reads an input into rows of [`LoadSpec::schema`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadSpec {
    pub table_name: String,
    /// The columns that the input's fields map to, by position.
    pub columns: Vec<Column>,
    /// The positions of those that are wanted, in ascending order.
    pub read: Vec<usize>,
    /// More columns, whose values come with each [`Piece`].
    pub constants: Vec<Column>,
    /// A COPY's query and process id, under which the nodes show its progress.
    pub owner: Option<(QueryId, i32)>,
    pub format: FileFormat,
    pub input: LoadInput,
    /// The load fails once it has rejected this many rows.
    pub max_errors: u64,
    /// NOLOAD: the rows are checked, and go no further.
    pub discards_rows: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a load has only one")]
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
    /// The text of its value for each of [`LoadSpec::constants`].
    pub constants: Vec<Option<String>>,
}

impl Piece {
    pub fn whole(file: InputFile) -> Self {
        Self {
            bytes: 0..file.size,
            file,
            constants: Vec::new(),
        }
    }

    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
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
            read: (0..columns.len()).collect(),
            columns,
            constants: Vec::new(),
            owner: None,
            format,
            input,
            max_errors: 1,
            discards_rows: false,
        }
    }

    pub fn schema(&self) -> Schema {
        let read = self.read.iter().map(|&position| &self.columns[position]);
        schema_of(read.chain(&self.constants))
    }

    pub fn pieces_of(&self, slice: SliceId) -> &[Piece] {
        let LoadInput::Files { pieces, .. } = &self.input else {
            return &[];
        };
        let share = pieces.iter().find(|(owner, _)| *owner == slice);
        share.map_or(&[], |(_, pieces)| pieces)
    }

    pub fn reads_stdin(&self) -> bool {
        matches!(self.input, LoadInput::Stdin)
    }
}

impl LoadInput {
    /// Gives each slice about as many bytes of the whole `files` as the next.
    pub fn shared(
        access: FileAccess,
        s3: S3Access,
        files: impl IntoIterator<Item = Piece>,
        format: &FileFormat,
        slices: &[SliceId],
    ) -> Self {
        let (to_split, to_keep_whole): (Vec<_>, _) =
            (files.into_iter()).partition(|whole| format.of_file(&whole.file.name).can_split());
        let mut pieces = share(&to_split, slices);
        add_whole(to_keep_whole, &mut pieces);
        Self::Files { access, s3, pieces }
    }
}

/// The largest file first, each to the slice that has least.
fn add_whole(mut files: Vec<Piece>, shares: &mut [(SliceId, Vec<Piece>)]) {
    files.retain(|file| file.size() > 0);
    files.sort_by_key(|file| std::cmp::Reverse(file.size()));
    let shares = shares.iter_mut();
    let mut shares = Vec::from_iter(
        shares.map(|(_, pieces)| (pieces.iter().map(Piece::size).sum::<u64>(), pieces)),
    );
    for file in files {
        if let Some((bytes, pieces)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes += file.size();
            pieces.push(file);
        }
    }
}

/// Lays the files end to end, and gives each slice an equal run of their bytes.
fn share(files: &[Piece], slices: &[SliceId]) -> Vec<(SliceId, Vec<Piece>)> {
    let total: u64 = files.iter().map(Piece::size).sum();
    let run = total.div_ceil(slices.len().max(1) as u64);
    let run = run.max(MIN_PIECE_BYTES);
    let mut shares: Vec<_> = slices.iter().map(|&slice| (slice, Vec::new())).collect();
    let mut file_start = 0;
    for file in files {
        // Where in this file the run of the `index`th slice starts.
        let cut = |index: u64| match (index * run).saturating_sub(file_start) {
            0 => 0,
            cut if cut + MIN_PIECE_BYTES > file.size() => file.size(),
            cut if cut < MIN_PIECE_BYTES => 0,
            cut => cut,
        };
        for (index, (_, pieces)) in (0..).zip(&mut shares) {
            let bytes = cut(index)..cut(index + 1);
            if !bytes.is_empty() {
                pieces.push(Piece {
                    bytes,
                    ..file.clone()
                });
            }
        }
        file_start += file.size();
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
                    modified_micros: 0,
                    place: Place::Imported("".into()),
                }
            };
            let files: Vec<_> = (0..5).map(file).collect();
            let slices: Vec<_> = (0..random.random_range(1..9)).map(SliceId).collect();
            let shares = share(
                &Vec::from_iter(files.iter().cloned().map(Piece::whole)),
                &slices,
            );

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
                let bytes: u64 = pieces.iter().map(Piece::size).sum();
                assert!(bytes <= mean + 3 * MIN_PIECE_BYTES);
            }
        }
    }
}
