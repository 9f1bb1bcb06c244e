use slipher_common::ids::{ColumnId, FileKind, SliceId, TableId};
use slipher_common::stats::ColumnStats;
use slipher_common::table::SegmentFile;
use slipher_common::types::SqlType;

use super::*;

fn create(catalog: &Catalog, name: &str) -> (TableId, Change) {
    let id = TableId(catalog.new_oid());
    let mut definition = TableDefinition::new(id, SchemaId(2200), name);
    definition
        .add_column(TableColumn::new("n", SqlType::Integer))
        .unwrap();
    (id, Change::PutTable(definition))
}

fn drop_table(id: TableId) -> Change {
    Change::DropRelations {
        ids: vec![id],
        cascade: false,
    }
}

fn file(epoch: u32, query: u64) -> FileId {
    FileId {
        epoch: Epoch(epoch),
        query: QueryId(query),
        slice: Some(SliceId(0)),
        sequence: 0,
        kind: FileKind::Segment,
    }
}

fn append(table: TableId, id: FileId) -> Change {
    let file = SegmentFile {
        id,
        rows: 10,
        bytes: 100,
        blocks: 1,
        checksum: 0,
    };
    let definition = TableDefinition::new(table, SchemaId(2200), "");
    Change::Write(TableWrite {
        table,
        version: 0,
        query: id.query,
        deleted: Vec::new(),
        added: vec![Segment::new(file, Layout::Even { slices: 1 }, &definition)],
        stats: [(ColumnId(0), ColumnStats::default())].into(),
    })
}

async fn with_table(dir: &Path) -> (Arc<Catalog>, TableId) {
    Catalog::create(dir, &Snapshot::new_cluster(1)).unwrap();
    let catalog = Catalog::open(dir).unwrap();
    let (table, change) = create(&catalog, "t");
    catalog.commit(vec![change]).await.unwrap();
    (catalog, table)
}

#[tokio::test]
async fn commits_on_both_sides_of_a_checkpoint_survive_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let (catalog, table) = with_table(dir.path()).await;
    // Each change carries a 2 KB sketch, so these pass the checkpoint's threshold once.
    for commit in 0..8 {
        let changes = (0..100).map(|n| append(table, file(1, commit * 100 + n)));
        catalog.commit(changes.collect()).await.unwrap();
    }
    let last_query = catalog.new_query_id().await.unwrap();
    drop(catalog);

    let catalog = Catalog::open(dir.path()).unwrap();
    assert_eq!(catalog.latest().tables[&table].rows(), 8000);
    assert_eq!(catalog.latest().epoch, Epoch(2));
    assert!(catalog.new_query_id().await.unwrap() > last_query);
    assert!(catalog.new_oid() > table.0);
}

#[tokio::test]
async fn conflicts_are_per_object() {
    let dir = tempfile::tempdir().unwrap();
    let (catalog, table) = with_table(dir.path()).await;
    let begin = |change| {
        let transaction = Transaction::begin(&catalog, 1);
        transaction.apply(change).unwrap();
        transaction
    };
    let [a, b, b_again] = ["a", "b", "b"].map(|name| begin(create(&catalog, name).1));
    let [first, second, late] = [1, 2, 3].map(|query| begin(append(table, file(1, query))));
    for transaction in [a, b, first, second] {
        transaction.commit().await.unwrap();
    }
    assert_eq!(catalog.latest().tables[&table].rows(), 20);
    assert_eq!(
        b_again.commit().await.unwrap_err().state,
        SqlState::DuplicateTable
    );

    catalog.commit(vec![drop_table(table)]).await.unwrap();
    assert_eq!(
        late.commit().await.unwrap_err().state,
        SqlState::SerializationFailure
    );
}

#[tokio::test]
async fn a_file_is_garbage_only_when_nothing_can_need_it() {
    let dir = tempfile::tempdir().unwrap();
    let (catalog, table) = with_table(dir.path()).await;
    let (loaded, abandoned, unknown_epoch) = (file(1, 1), file(1, 2), file(9, 3));
    let garbage = || catalog.garbage_among(vec![loaded, abandoned, unknown_epoch]);

    let [load, failing] = [loaded, abandoned].map(|file| {
        let transaction = Transaction::begin(&catalog, 1);
        transaction.begin_write(file.query);
        transaction
    });
    assert_eq!(garbage(), []);
    load.apply(append(table, loaded)).unwrap();
    load.commit().await.unwrap();
    drop(failing);
    assert_eq!(garbage(), [abandoned]);

    let reader = Transaction::begin(&catalog, 1);
    catalog.commit(vec![drop_table(table)]).await.unwrap();
    assert_eq!(garbage(), [abandoned]);
    drop(reader);
    assert_eq!(garbage(), [loaded, abandoned]);
}

#[tokio::test]
async fn a_reader_keeps_the_history_that_later_versions_forget() {
    let dir = tempfile::tempdir().unwrap();
    let (catalog, table) = with_table(dir.path()).await;
    let (files, mut times) = ([1, 2, 3].map(|query| file(1, query)), Vec::new());
    for file in files {
        catalog.commit(vec![append(table, file)]).await.unwrap();
        catalog.commit(vec![Change::Clear(table)]).await.unwrap();
        times.push(catalog.latest().committed_micros);
    }
    let mut readers = Vec::new();
    for horizon_micros in times {
        readers.push(catalog.latest());
        let forget = Change::Forget {
            table,
            horizon_micros,
        };
        catalog.commit(vec![forget]).await.unwrap();
    }
    for (ended, reader) in readers.into_iter().enumerate() {
        assert_eq!(catalog.garbage_among(files.to_vec()), files[..ended]);
        drop(reader);
    }
    assert_eq!(catalog.garbage_among(files.to_vec()), files);
}

#[tokio::test]
async fn a_replaced_file_is_dormant_once_no_table_in_use_has_it() {
    let dir = tempfile::tempdir().unwrap();
    let (catalog, table) = with_table(dir.path()).await;
    let (other, creation) = create(&catalog, "other");
    let [own, shared] = [1, 2].map(|query| file(1, query));
    let writes = [(table, own), (table, shared), (other, shared)].map(|(id, it)| append(id, it));
    catalog.commit(vec![creation]).await.unwrap();
    catalog.commit(writes.to_vec()).await.unwrap();

    let reader = catalog.latest();
    catalog.commit(vec![Change::Clear(table)]).await.unwrap();
    assert_eq!(catalog.dormant_files(), [].into());
    drop(reader);
    assert_eq!(catalog.dormant_files(), [own].into());
}
