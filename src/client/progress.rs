//! Draws the progress of a COPY, which a second connection reads from `stv_load_state`.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio_postgres::Client;

/// A quicker COPY gets no bar, and costs no connection.
pub const DELAY: Duration = Duration::from_secs(1);
const PERIOD: Duration = Duration::from_millis(500);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes any bar off the screen while `write` runs.
pub fn beneath_bar<T>(write: impl FnOnce() -> T) -> T {
    BARS.suspend(write)
}

/// Returns only if it can no longer tell. Dropping it clears the bar.
pub async fn draw(client: &Client, process_id: i32) -> Result<()> {
    const SQL: &str = "SELECT sum(CASE WHEN bytes_to_load > 0 THEN bytes_loaded ELSE bytes_loaded_compressed END), \
        sum(bytes_to_load + bytes_to_load_compressed), sum(lines) FROM stv_load_state WHERE pid = $1";
    let style = ProgressStyle::with_template(
        "Loading {wide_bar} {percent:>3}% {binary_bytes}, {msg} rows, {eta} left",
    )?;
    let bar = BARS.add(
        ProgressBar::no_length()
            .with_style(style)
            .with_finish(ProgressFinish::AndClear),
    );
    loop {
        let row = client.query_one(SQL, &[&process_id]).await?;
        let number = |at| row.try_get::<_, Option<i64>>(at).context("not a count");
        if let (Some(done), Some(total), Some(rows)) = (number(0)?, number(1)?, number(2)?) {
            bar.set_length(total.unsigned_abs());
            bar.set_message(HumanCount(rows.unsigned_abs()).to_string());
            bar.set_position(done.unsigned_abs());
        }
        tokio::time::sleep(PERIOD).await;
    }
}
