//! One type for each kind of id, so that a slice is never passed where a node is meant.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($repr:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        #[serde(transparent)]
        pub struct $name(pub $repr);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(
    /// A compute node's number in its cluster, from 0.
    NodeId(u16)
);
id!(
    /// A slice's number in its cluster, from 0.
    SliceId(u16)
);
id!(
    /// The OID of the counter behind an IDENTITY column.
    SequenceId(u32)
);
id!(
    /// The OID of a table or a view. Never reused.
    TableId(u32)
);
id!(
    /// A column of one table. Segments store columns by id, and an id is never reused.
    ColumnId(u32)
);
id!(
    /// Counts the leader's starts. Work begun in an older epoch can never commit.
    Epoch(u32)
);
id!(
    /// Grows with each `--recover`. A node that has served one reign refuses all before it.
    Reign(u64)
);
id!(
    /// One stay of a node with its leader, from joining until either side loses the other. Random.
    Term(u64)
);
id!(
    /// One attempt at running one statement. Never reused, even after a restart.
    QueryId(u64)
);
id!(
    /// Pairs a join's build side with the scans that it narrows, within one query.
    KeyFilterId(u32)
);

impl SliceId {
    /// The slice that reads this one's files, where there may now be fewer than wrote them.
    pub fn among(self, slices: u16) -> Self {
        Self(self.0 % slices)
    }
}

/// Names a file of a table. No two attempts share a name, so a file is written once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub epoch: Epoch,
    pub query: QueryId,
    /// The slice that wrote the file, or `None` for a file that every node holds.
    pub slice: Option<SliceId>,
    /// Counts the files that this slice wrote for this query.
    pub sequence: u32,
    pub kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum FileKind {
    Segment,
    /// Delete bitmaps.
    Deletes,
}

impl FileKind {
    fn extension(self) -> &'static str {
        match self {
            Self::Segment => "seg",
            Self::Deletes => "del",
        }
    }
}

/// The file's name on disk, such as `3-1042-7-0.seg` or `3-1043-all-0.del`.
impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-", self.epoch, self.query)?;
        match self.slice {
            Some(slice) => write!(f, "{slice}")?,
            None => f.write_str("all")?,
        }
        write!(f, "-{}.{}", self.sequence, self.kind.extension())
    }
}

/// The name is not that of a table's file.
#[derive(Debug)]
pub struct NotAFileName;

impl FromStr for FileId {
    type Err = NotAFileName;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        fn number<T: FromStr>(text: &str) -> Result<T, NotAFileName> {
            text.parse().map_err(|_| NotAFileName)
        }
        let (stem, extension) = name.split_once('.').ok_or(NotAFileName)?;
        let mut kinds = [FileKind::Segment, FileKind::Deletes].into_iter();
        let [epoch, query, slice, sequence] = stem.split('-').collect::<Vec<_>>()[..] else {
            return Err(NotAFileName);
        };
        Ok(Self {
            epoch: Epoch(number(epoch)?),
            query: QueryId(number(query)?),
            slice: match slice {
                "all" => None,
                slice => Some(SliceId(number(slice)?)),
            },
            sequence: number(sequence)?,
            kind: (kinds.find(|kind| kind.extension() == extension)).ok_or(NotAFileName)?,
        })
    }
}
