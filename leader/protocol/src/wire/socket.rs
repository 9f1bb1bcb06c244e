//! Settles whether a connection is encrypted, before any other message is read.
//!
//! No byte past a request for TLS is read in the clear, so none can pose as having come through it.

use std::io::{self, Cursor};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

const REQUEST_BYTES: u32 = 8;
const TLS_REQUEST: u32 = 80_877_103;
const GSSAPI_REQUEST: u32 = 80_877_104;

pub type Reader = Box<dyn AsyncRead + Send + Sync + Unpin>;
pub type Writer = Box<dyn AsyncWrite + Send + Sync + Unpin>;

pub struct Socket {
    pub reader: Reader,
    pub writer: Writer,
    pub is_encrypted: bool,
}

impl Socket {
    pub async fn negotiate(mut stream: TcpStream, tls: Option<&TlsAcceptor>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let greeting_start = loop {
            let length = stream.read_u32().await?;
            if length != REQUEST_BYTES {
                break length.to_be_bytes().to_vec();
            }
            match (stream.read_u32().await?, tls) {
                (TLS_REQUEST, Some(tls)) => {
                    stream.write_u8(b'S').await?;
                    let (reader, writer) = tokio::io::split(tls.accept(stream).await?);
                    return Ok(Self {
                        reader: Box::new(reader),
                        writer: Box::new(writer),
                        is_encrypted: true,
                    });
                }
                (TLS_REQUEST | GSSAPI_REQUEST, _) => stream.write_u8(b'N').await?,
                (other, _) => break [length, other].map(u32::to_be_bytes).concat(),
            }
        };
        let (reader, writer) = stream.into_split();
        Ok(Self {
            reader: Box::new(Cursor::new(greeting_start).chain(reader)),
            writer: Box::new(writer),
            is_encrypted: false,
        })
    }
}
