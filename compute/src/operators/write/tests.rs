//! Writes, checked by scanning them back against Arrow's own sort.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices, take_record_batch};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use slipher_common::ids::SliceId;
use slipher_common::spec::ScanSpec;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlState};

use crate::operators::scan::ScanExec;
use crate::operators::testing::{Node, run};

async fn read(node: &Node, spec: ScanSpec) -> Result<RecordBatch> {
    let scan = ScanExec::try_new(spec, Vec::new(), node.slices.clone(), 3, Arc::default())?;
    run(Arc::new(scan)).await
}

fn numbers(slices: u16, memory_bytes: usize, rows: i64) -> (Node, RecordBatch) {
    let node = Node::new(slices, memory_bytes, &[("n", SqlType::BigInt)]);
    let batch = node.batch(vec![Arc::new(Int64Array::from_iter_values(0..rows))]);
    (node, batch)
}

#[tokio::test]
async fn rows_are_sorted_stably_with_nulls_last_and_blanks_ignored() {
    const ROWS: i32 = 1500;
    let wide = SqlType::Decimal {
        precision: 38,
        scale: 0,
    };
    let columns = [
        ("row", SqlType::Integer),
        ("few", SqlType::Integer),
        ("any", SqlType::BigInt),
        ("text", SqlType::Varchar(30)),
        ("float", SqlType::Double),
        ("wide", wide),
    ];
    let node = Node::new(1, 1 << 30, &columns);
    let rng = &mut StdRng::seed_from_u64(1);
    fn picks<T: Copy>(rng: &mut StdRng, values: &[T]) -> Vec<Option<T>> {
        (0..ROWS)
            .map(|_| values.choose(rng).copied().filter(|_| rng.random_bool(0.9)))
            .collect()
    }
    let batch = node.batch(vec![
        Arc::new(Int32Array::from_iter_values(0..ROWS)),
        Arc::new(Int32Array::from(picks(rng, &[-3, 0, 1, 70_000]))),
        Arc::new(Int64Array::from(picks(
            rng,
            &[i64::MIN, -5, 0, 1 << 40, i64::MAX],
        ))),
        Arc::new(StringViewArray::from(picks(
            rng,
            &["", " ", "a", "a  ", "a\t", "a string past a view"],
        ))),
        Arc::new(Float64Array::from(picks(
            rng,
            &[f64::NAN, -0.0, 0.0, -1.5, f64::INFINITY],
        ))),
        Arc::new(
            Decimal128Array::from(picks(rng, &[-1 << 100, 0, 1 << 64]))
                .with_data_type(wide.arrow_type()),
        ),
    ]);
    let mut compared: Vec<ArrayRef> = batch.columns().to_vec();
    let trimmed = compared[3]
        .as_string_view()
        .iter()
        .map(|text| Some(text?.trim_end_matches(' ')));
    compared[3] = Arc::new(trimmed.collect::<StringViewArray>());
    compared[4] =
        arrow::compute::kernels::numeric::add(&compared[4], &Float64Array::new_scalar(0.0))
            .unwrap();

    for sort_key in [&[][..], &[0], &[1], &[2, 1], &[3, 4], &[4, 5, 3], &[1, 0]] {
        let input = [vec![batch.slice(0, 700), batch.slice(700, 800)]];
        let reports = node.write(&input, sort_key, false).await.unwrap();
        let options = Some(SortOptions {
            descending: false,
            nulls_first: false,
        });
        let keys = sort_key.iter().chain(&[0]).map(|&key| SortColumn {
            values: compared[key].clone(),
            options,
        });
        let order = lexsort_to_indices(&keys.collect::<Vec<_>>(), None).unwrap();
        let found = read(&node, node.scan_spec(&reports)).await.unwrap();
        assert!(
            found == take_record_batch(&batch, &order).unwrap(),
            "{sort_key:?}"
        );
        assert!(reports[0].stats[3].trailing_blanks);
    }
}

#[tokio::test]
async fn each_slice_reports_once_and_padding_takes_no_rows() {
    let (node, batch) = numbers(2, 1 << 30, 5);
    let reports = node
        .write(&[vec![batch.clone()], vec![], vec![]], &[], false)
        .await
        .unwrap();
    let summary: Vec<_> = reports
        .iter()
        .map(|report| (report.slice, report.files.len(), report.stats.len()))
        .collect();
    assert_eq!(summary, [(SliceId(0), 1, 1), (SliceId(1), 0, 0)]);
    let error = node
        .write(&[vec![], vec![], vec![batch]], &[], false)
        .await
        .unwrap_err();
    assert_eq!(error.state, SqlState::InternalError);
}

#[tokio::test]
async fn a_null_in_a_not_null_column_is_refused() {
    let (mut node, _) = numbers(1, 1 << 30, 0);
    let batch = node.batch(vec![Arc::new(Int64Array::from(vec![Some(1), None]))]);
    node.columns[0].not_null = true;
    let error = node.write(&[vec![batch]], &[], false).await.unwrap_err();
    assert_eq!(error.state, SqlState::NotNullViolation);
    assert!(error.message.contains(r#"column "n" of relation "t""#));
}

#[tokio::test]
async fn a_small_budget_cuts_segments_but_not_replicated_ones() {
    const MEMORY_BYTES: usize = 64 << 10;
    let (small, batch) = numbers(2, MEMORY_BYTES, 200_000);
    let input = [(0..20)
        .map(|part| batch.slice(part * 10_000, 10_000))
        .collect()];
    let reports = small.write(&input, &[0], false).await.unwrap();
    assert_eq!(reports[0].files.len(), 2);
    assert_eq!(reports[0].stats[0].range, Some((0.0, 199_999.0)));
    assert!(read(&small, small.scan_spec(&reports)).await.unwrap() == batch);
    assert!(small.slices[0].cached_bytes() <= MEMORY_BYTES / 4);

    let (large, _) = numbers(1, 1 << 30, 0);
    let reports = small.write(&input, &[0], true).await.unwrap();
    let twin = large.write(&input, &[0], true).await.unwrap();
    let ([file], [twin]) = (&reports[0].files[..], &twin[0].files[..]) else {
        panic!("expected one file on each node");
    };
    assert_eq!((file.id.slice, file.checksum), (None, twin.checksum));

    // Each slice reads its half of the one copy.
    let mut spec = small.scan_spec(&[]);
    let half = |part| {
        (
            SliceId(part),
            vec![slipher_common::spec::SegmentRead {
                part,
                parts: 2,
                ..crate::operators::testing::whole(file)
            }],
        )
    };
    spec.reads = vec![half(0), half(1)];
    assert!(read(&small, spec).await.unwrap() == batch);
}

#[tokio::test]
async fn files_are_listed_and_a_deleted_one_is_not_served_from_the_cache() {
    let (node, batch) = numbers(1, 1 << 30, 5);
    let mut reports = node
        .write(&[vec![batch.clone()]], &[], false)
        .await
        .unwrap();
    reports.extend(node.write(&[vec![batch]], &[], true).await.unwrap());
    let files: Vec<_> = reports.iter().map(|report| report.files[0].id).collect();
    let slice = &node.slices[0];
    std::fs::write(slice.disk.path_of(files[0]).with_file_name("notes.txt"), "").unwrap();
    assert_eq!(slice.disk.list().unwrap(), files);
    assert_eq!(
        read(&node, node.scan_spec(&reports))
            .await
            .unwrap()
            .num_rows(),
        10
    );

    // A hot scan does not touch the disk.
    std::fs::remove_file(slice.disk.path_of(files[0])).unwrap();
    assert_eq!(
        read(&node, node.scan_spec(&reports))
            .await
            .unwrap()
            .num_rows(),
        10
    );

    slice.disk.delete(&files).unwrap();
    slice.forget(&files.iter().copied().collect());
    assert_eq!(
        (slice.disk.list().unwrap(), slice.cached_bytes()),
        (vec![], 0)
    );
    let error = read(&node, node.scan_spec(&reports)).await.unwrap_err();
    assert_eq!(error.state, SqlState::UndefinedFile);
}
