//! Avro. Each record becomes a line of JSON with a member for each column, so the rules for
//! values, and the errors, are those of JSON, and a line's number is a record's.
//!
//! The blocks are found here. The library's own reader takes one that is empty, or is cut inside
//! its count, for the end of the file.

mod values;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};
use bytes::{Buf, Bytes, BytesMut};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use slipher_common::load::records::MAX_ROW_BYTES;
use slipher_common::load::{Dialect, JsonMapping, Rejection, TextFormat, failed_at};
use slipher_common::{Result, SqlError, SqlState};

use self::values::{Typed, Writer};
use crate::{Projection, is_same_name};

type Blocks = BoxStream<'static, Result<Bytes>>;

const MAGIC: &[u8] = b"Obj\x01";
const MARKER_BYTES: usize = 16;
const MAX_HEADER_BYTES: usize = 1 << 20;
/// Before decompression, and after.
const MAX_BLOCK_BYTES: usize = 32 << 20;
const MAX_NUMBER_BYTES: usize = 10;
/// The lines are passed on in pieces of about this size.
const PIECE_BYTES: usize = 256 << 10;

/// The lines for the container `name`, and the format in which to read them.
pub fn to_json(
    name: &str,
    blocks: Blocks,
    format: &TextFormat,
    projection: &Projection,
) -> (Blocks, TextFormat) {
    apache_avro::util::max_allocation_bytes(MAX_BLOCK_BYTES);
    let (name, original, projection) = (name.to_owned(), format.clone(), projection.clone());
    let lines = async move {
        let input = Input {
            blocks,
            bytes: BytesMut::new(),
            name,
        };
        let container = Container::open(input, original, projection).await?;
        Ok::<_, SqlError>(stream::try_unfold(container, |mut container| async {
            Ok(container
                .next_lines()
                .await?
                .map(|lines| (lines, container)))
        }))
    };
    let format = TextFormat {
        dialect: Dialect::Json(JsonMapping::ByName {
            ignores_case: false,
        }),
        header_lines: 0,
        ..format.clone()
    };
    (stream::once(lines).try_flatten().boxed(), format)
}

struct Input {
    name: String,
    blocks: Blocks,
    bytes: BytesMut,
}

impl Input {
    /// Makes `count` bytes ready, or all that are left.
    async fn fill(&mut self, count: usize) -> Result<()> {
        while self.bytes.len() < count {
            match self.blocks.try_next().await? {
                Some(block) => self.bytes.extend_from_slice(&block),
                None => {
                    self.blocks = stream::empty().boxed();
                    break;
                }
            }
        }
        Ok(())
    }

    async fn take(&mut self, count: usize) -> Result<BytesMut> {
        self.fill(count).await?;
        match self.bytes.len() < count {
            true => Err(self.invalid("it is cut short")),
            false => Ok(self.bytes.split_to(count)),
        }
    }

    async fn value(&mut self, schema: &Schema, max_bytes: usize) -> Result<Value> {
        self.fill(max_bytes).await?;
        let mut rest = &self.bytes[..];
        let value = GenericDatumReader::builder(schema)
            .build()
            .and_then(|it| it.read_value(&mut rest));
        self.bytes.advance(self.bytes.len() - rest.len());
        value.map_err(|cause| self.invalid(cause))
    }

    /// A block's count of records, or of bytes.
    async fn count(&mut self) -> Result<usize> {
        match self.value(&Schema::Long, MAX_NUMBER_BYTES).await? {
            Value::Long(count) if (0..=MAX_BLOCK_BYTES as i64).contains(&count) => {
                Ok(count as usize)
            }
            _ => Err(self.invalid(format_args!(
                "a block is damaged, or larger than {} MB",
                MAX_BLOCK_BYTES >> 20
            ))),
        }
    }

    fn invalid(&self, cause: impl std::fmt::Display) -> SqlError {
        let cause = Rejection::raw(cause.to_string().as_bytes());
        let error = SqlError::new(SqlState::BadCopyFileFormat, "not a valid Avro file")
            .detail(format!("The cause: {cause}."))
            .hint("Every file under the prefix is read as Avro.");
        failed_at(&self.name, error)
    }
}

struct Container {
    input: Input,
    schema: Schema,
    codec: Codec,
    marker: BytesMut,
    format: TextFormat,
    projection: Projection,
    /// What is left of the current block.
    block: Bytes,
    records: usize,
}

impl Container {
    async fn open(mut input: Input, format: TextFormat, projection: Projection) -> Result<Self> {
        if input.take(MAGIC.len()).await? != MAGIC {
            return Err(input.invalid("it does not begin as one does"));
        }
        let header = input
            .value(&Schema::map(Schema::Bytes).build(), MAX_HEADER_BYTES)
            .await?;
        let entry = |key| match &header {
            Value::Map(entries) if let Some(Value::Bytes(text)) = entries.get(key) => {
                Some(String::from_utf8_lossy(text))
            }
            _ => None,
        };
        let schema = Schema::parse_str(&entry("avro.schema").unwrap_or_default());
        let schema = schema.map_err(|cause| input.invalid(cause))?;
        if !matches!(schema, Schema::Record(_)) {
            return Err(input.invalid("its schema is not a record"));
        }
        let codec = entry("avro.codec").map_or(Ok(Codec::Null), |name| {
            let unknown =
                || SqlError::unsupported("an Avro codec other than null, deflate and snappy");
            name.parse().map_err(|_| failed_at(&input.name, unknown()))
        })?;
        let marker = input.take(MARKER_BYTES).await?;
        Ok(Self {
            input,
            schema,
            codec,
            marker,
            format,
            projection,
            block: Bytes::new(),
            records: 0,
        })
    }

    /// Returns whether there is one.
    async fn next_block(&mut self) -> Result<bool> {
        let input = &mut self.input;
        if !self.block.is_empty() {
            return Err(input.invalid("a block has more bytes than its records take"));
        }
        input.fill(1).await?;
        if input.bytes.is_empty() {
            return Ok(false);
        }
        self.records = input.count().await?;
        let bytes = input.count().await?;
        let mut block = input.take(bytes).await?.to_vec();
        if input.take(MARKER_BYTES).await? != self.marker {
            return Err(input.invalid("a block does not end with the file's marker"));
        }
        self.codec
            .decompress(&mut block)
            .map_err(|cause| input.invalid(cause))?;
        self.block = block.into();
        Ok(true)
    }

    async fn next_lines(&mut self) -> Result<Option<Bytes>> {
        while self.records == 0 {
            if !self.next_block().await? {
                return Ok(None);
            }
        }
        let invalid = |cause| self.input.invalid(cause);
        let resolved = ResolvedSchema::new(&self.schema).map_err(invalid)?;
        let (schema, names) = (&self.schema, resolved.get_names());
        let reader = GenericDatumReader::builder(schema)
            .build()
            .map_err(invalid)?;
        let (mut rest, mut lines) = (&self.block[..], Vec::new());
        while self.records > 0 && lines.len() < PIECE_BYTES {
            let value = &reader.read_value(&mut rest).map_err(invalid)?;
            let written = self.write_line(
                Typed {
                    value,
                    schema,
                    names,
                },
                &mut lines,
            );
            written.map_err(|error| failed_at(&self.input.name, error))?;
            self.records -= 1;
        }
        self.block.advance(self.block.len() - rest.len());
        Ok(Some(lines.into()))
    }

    fn write_line(&self, record: Typed, out: &mut Vec<u8>) -> Result<()> {
        let limit = out.len() + MAX_ROW_BYTES;
        out.push(b'{');
        for (position, column) in self.projection.wanted() {
            let value = match &self.format.dialect {
                Dialect::Json(JsonMapping::Paths(paths)) => {
                    paths.get(position).and_then(|path| record.follow(path))
                }
                &Dialect::Json(JsonMapping::ByName { ignores_case }) => (record
                    .member(|key| key == column.name))
                .or_else(|| record.member(|key| ignores_case && is_same_name(key, &column.name))),
                _ => return Err(SqlError::internal("Avro has no mapping")),
            };
            if let Some(value) = value {
                Writer { column, limit, out }.member(&column.name, value)?;
            }
        }
        out.extend(b"}\n");
        Ok(())
    }
}
