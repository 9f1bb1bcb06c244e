//! Record batches as Arrow Flight messages.
//!
//! A complete stream closes with a marker. HTTP/2 has ways to end a stream early that look like
//! success, and those must not pass for a shorter result.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prost::Message;
use slipher_common::{Result, SqlError};
use slipher_memory::without_unused_strings;
use slipher_proto::Profile;

use crate::profile::Profiler;
use crate::{Batches, malformed};

const END_MARKER: &[u8] = b"end";

/// Whoever sends the messages must stop at the first error. The marker carries what `profiler`
/// has measured by then.
pub fn encode(batches: Batches, profiler: Arc<Profiler>) -> impl Stream<Item = Result<FlightData>> {
    let batches = batches.map(|batch| batch.and_then(compact).map_err(into_flight));
    let end = async move {
        let profile = profiler.profile().encode_to_vec();
        Ok(FlightData::new()
            .with_app_metadata(END_MARKER)
            .with_data_body(profile))
    };
    FlightDataEncoderBuilder::new()
        .with_max_flight_data_size(usize::MAX)
        .build(batches)
        .map_err(from_flight)
        .chain(stream::once(end))
}

pub fn decode(
    messages: impl Stream<Item = Result<FlightData>> + Send + 'static,
    cut_short: SqlError,
    profiler: Arc<Profiler>,
) -> Batches {
    let goes_on = move |message: &FlightData| {
        if message.app_metadata != END_MARKER {
            return Ok(true);
        }
        profiler.merge(Profile::decode(&*message.data_body).map_err(|_| malformed("profile"))?);
        Ok(false)
    };
    let messages = messages
        .chain(stream::iter([Err(cut_short)]))
        .try_take_while(move |message| std::future::ready(goes_on(message)))
        .map_err(into_flight);
    let batches = FlightRecordBatchStream::new_from_flight_data(messages);
    batches.map_err(from_flight).boxed()
}

/// All the strings in a view array's buffers would be sent, even those that it does not show.
fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(without_unused_strings);
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        columns.collect(),
        &options,
    )?)
}

fn into_flight(error: SqlError) -> FlightError {
    FlightError::Arrow(error.into())
}

fn from_flight(error: FlightError) -> SqlError {
    match error {
        FlightError::Arrow(error) => error.into(),
        other => SqlError::internal(other),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, StringViewArray};

    use super::*;

    #[tokio::test]
    async fn a_stream_cut_anywhere_is_an_error() {
        let names = StringViewArray::from(vec!["longer than twelve bytes", "short"]);
        let batch = RecordBatch::try_from_iter([("name", Arc::new(names) as ArrayRef)]).unwrap();
        let sent = vec![batch.clone(), batch.slice(1, 1)];
        let batches = stream::iter(sent.clone()).map(Ok).boxed();
        let messages: Vec<_> = encode(batches, Arc::default()).collect().await;
        let cut_short = SqlError::internal("cut short");
        for length in 0..=messages.len() {
            let arrived = stream::iter(messages[..length].to_vec());
            let received: Result<Vec<_>> = decode(arrived, cut_short.clone(), Arc::default())
                .try_collect()
                .await;
            if length == messages.len() {
                assert_eq!(received, Ok(sent.clone()));
            } else {
                assert_eq!(received, Err(cut_short.clone()));
            }
        }
    }
}
