//! Where lines come from: a terminal with editing and history, or a script.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::Context;
use bytes::Bytes;
use futures::{Stream, stream};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Editor};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::completion::Completion;
use super::connection::print;

const HISTORY_ENTRIES: usize = 1000;
const READ_BYTES: usize = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub enum Input {
    Terminal {
        editor: Box<Editor<Completion, DefaultHistory>>,
        /// A paste brings many lines at once.
        pasted: VecDeque<String>,
    },
    Script {
        file_name: Option<String>,
        reader: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
        lines_read: u64,
    },
}

pub enum Line {
    /// With its line feed, unless a script ends without one.
    Text(Vec<u8>),
    /// Ctrl-C at the terminal.
    Interrupted,
    End,
}

impl Input {
    pub fn terminal(completion: Completion) -> anyhow::Result<Self> {
        let config = rustyline::Config::builder().max_history_size(HISTORY_ENTRIES)?;
        let mut editor = Editor::with_config(config.completion_type(CompletionType::List).build())?;
        editor.set_helper(Some(completion));
        if let Some(path) = history_path() {
            // There is none on the first run.
            let _ = editor.load_history(&path);
        }
        Ok(Self::Terminal {
            editor: Box::new(editor),
            pasted: VecDeque::new(),
        })
    }

    pub fn script(
        file_name: Option<String>,
        reader: impl AsyncRead + Send + Unpin + 'static,
    ) -> Self {
        Self::Script {
            file_name,
            reader: BufReader::with_capacity(READ_BYTES, Box::new(reader)),
            lines_read: 0,
        }
    }

    pub fn stdin() -> Self {
        Self::script(None, tokio::io::stdin())
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Terminal { .. })
    }

    /// What to put before an error, such as `load.sql:12: `.
    pub fn place(&self) -> String {
        match self {
            Self::Script {
                file_name: Some(name),
                lines_read,
                ..
            } => format!("{name}:{lines_read}: "),
            Self::Script {
                file_name: None, ..
            }
            | Self::Terminal { .. } => String::new(),
        }
    }

    pub async fn read(&mut self, prompt: &str) -> anyhow::Result<Line> {
        match self {
            Self::Terminal { editor, pasted } => {
                if pasted.is_empty() {
                    match tokio::task::block_in_place(|| editor.readline(prompt)) {
                        Ok(text) => pasted.extend(text.lines().map(str::to_owned)),
                        Err(ReadlineError::Interrupted) => return Ok(Line::Interrupted),
                        Err(ReadlineError::Eof) => return Ok(Line::End),
                        Err(error) => {
                            return Err(error).context("could not read from the terminal");
                        }
                    }
                }
                let line = pasted.pop_front().unwrap_or_default() + "\n";
                Ok(Line::Text(line.into_bytes()))
            }
            Self::Script {
                reader, lines_read, ..
            } => {
                let mut line = Vec::new();
                let read = reader.read_until(b'\n', &mut line).await;
                if read.context("could not read the input")? == 0 {
                    return Ok(Line::End);
                }
                if *lines_read == 0 && line.starts_with(BYTE_ORDER_MARK) {
                    line.drain(..BYTE_ORDER_MARK.len());
                }
                *lines_read += 1;
                Ok(Line::Text(line))
            }
        }
    }

    /// The lines up to the end, or up to one of `\.`.
    pub fn rows(&mut self) -> impl Stream<Item = anyhow::Result<Bytes>> {
        stream::try_unfold((self, true), |(input, is_first)| async move {
            if is_first && input.is_terminal() {
                print("Enter the rows, then \\. on a line of its own.\n")?;
            }
            match input.read(">> ").await? {
                Line::Text(line) if line.trim_ascii_end() != b"\\." => {
                    Ok(Some((line.into(), (input, false))))
                }
                Line::Text(_) | Line::End => Ok(None),
                Line::Interrupted => anyhow::bail!("COPY was canceled"),
            }
        })
    }

    pub fn discard_paste(&mut self) {
        if let Self::Terminal { pasted, .. } = self {
            pasted.clear();
        }
    }

    /// Adds to the history of a terminal.
    pub fn remember(&mut self, entry: &str) {
        if let Self::Terminal { editor, .. } = self
            && editor.add_history_entry(entry.trim()).is_ok()
            && let Some(path) = history_path()
        {
            // A home that cannot be written to is no reason to interrupt the user.
            let _ = editor.append_history(&path);
        }
    }
}

fn history_path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".slipher_history"))
}
