//! Follows `docs/tutorial.md`. Each line of a `text` block must be in the output of the block before.

use std::path::Path;

use tokio::process::Command;

use crate::support::{ANY_PORT, Scratch, assert_mentions, finish};

#[tokio::test]
async fn every_command_runs_and_gives_what_is_shown() {
    let blocks = include_str!("../docs/tutorial.md")
        .split("```")
        .skip(1)
        .step_by(2);
    let mut blocks = blocks.map(|block| block.split_once('\n').unwrap());
    let scratch = Scratch::new();
    let start = blocks.next().unwrap().1.strip_prefix("slipher ").unwrap();
    let mut server = scratch.spawn(
        "start",
        scratch.slipher(start).env("SLIPHER_LISTEN", ANY_PORT),
    );
    let url = server.announcement("ready: ").await;
    let programs = Path::new(env!("CARGO_BIN_EXE_slipher")).parent().unwrap();

    let mut output = String::new();
    for (language, text) in blocks {
        let mut shell = Command::new("/bin/sh");
        match language {
            "sh" => shell.args(["-ec", text]),
            "sql" => shell.args(["-c", r#"slipher sql -c "$0""#, text]),
            _ => {
                text.lines().for_each(|line| assert_mentions(&output, line));
                continue;
            }
        };
        shell
            .env_clear()
            .env("PATH", programs)
            .env("SLIPHER_URL", &url);
        output = finish(shell.current_dir(scratch.path(""))).await.output();
    }
    assert_mentions(&output, "sales");
}
