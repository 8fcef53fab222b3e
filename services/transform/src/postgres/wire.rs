//! Messages over one socket.

use alluvium_core::{Error, Kind, Result};
use bytes::{Buf, BytesMut};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Out, PgWireFrontendMessage as In, ProtocolVersion,
    SslNegotiationMetaMessage as Meta,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

/// Twice what a statement may have.
const MAX_MESSAGE_BYTES: usize = 2 << 20;

pub(super) trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub(super) struct Wire {
    socket: Box<dyn Socket>,
    input: BytesMut,
    pub output: BytesMut,
    pub context: DecodeContext,
    pub is_secure: bool,
}

impl Wire {
    /// Starts TLS if the client asks for it, and there is a certificate.
    pub async fn open(socket: impl Socket + 'static, tls: Option<&TlsAcceptor>) -> Result<Self> {
        let (input, output, is_secure) = Default::default();
        let mut wire = Self {
            socket: Box::new(socket),
            input,
            output,
            context: DecodeContext::new(ProtocolVersion::PROTOCOL3_0),
            is_secure,
        };
        while wire.context.awaiting_frontend_ssl {
            match (wire.receive().await?, tls) {
                // Bytes that follow the request in the clear must not count as protected.
                (In::SslNegotiation(Meta::PostgresSsl(_)), Some(tls)) if wire.input.is_empty() => {
                    wire.socket.write_all(b"S").await?;
                    wire.socket = Box::new(tls.accept(wire.socket).await?);
                    (wire.is_secure, wire.context.awaiting_frontend_ssl) = (true, false);
                }
                (In::SslNegotiation(Meta::PostgresSsl(_) | Meta::PostgresGss(_)), _) => {
                    wire.socket.write_all(b"N").await?
                }
                _ => wire.context.awaiting_frontend_ssl = false,
            }
        }
        Ok(wire)
    }

    pub async fn receive(&mut self) -> Result<In> {
        loop {
            let length = self
                .input
                .get(1..5)
                .filter(|_| !self.context.awaiting_frontend_startup)
                .map_or(0, |mut bytes| bytes.get_u32());
            if length as usize > MAX_MESSAGE_BYTES {
                return Err(Error::invalid("a message may have up to 2 MB"));
            }
            let message = In::decode(&mut self.input, &self.context);
            match message.map_err(|error| Error::invalid(format!("this is not PostgreSQL's protocol: {error}")))? {
                Some(message) => return Ok(message),
                None => self.read().await?,
            }
        }
    }

    async fn read(&mut self) -> Result<()> {
        self.input.reserve(4096);
        if self.socket.read_buf(&mut self.input).await? == 0 {
            Err(Error::unavailable("the client has gone"))
        } else {
            Ok(())
        }
    }

    /// Resolves only if the client hangs up.
    pub async fn hang_up(&mut self) -> Error {
        while self.input.len() < MAX_MESSAGE_BYTES {
            if let Err(error) = self.read().await {
                return error;
            }
        }
        std::future::pending().await
    }

    pub fn put(&mut self, message: Out) -> Result<()> {
        Ok(message.encode(&mut self.output)?)
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.socket.write_all_buf(&mut self.output).await?;
        Ok(self.socket.flush().await?)
    }

    pub async fn close(mut self) -> Result<()> {
        self.flush().await?;
        Ok(self.socket.shutdown().await?)
    }

    pub fn warn(&mut self, warning: &str) -> Result<()> {
        self.put(Out::NoticeResponse(NoticeResponse::new(fields("WARNING", "01000", warning, None))))
    }

    /// A place in the error would be one in the translated query, so it is left out.
    pub fn refuse(&mut self, severity: &str, error: &Error) -> Result<()> {
        self.put(Out::ErrorResponse(ErrorResponse::new(fields(
            severity,
            code_of(error),
            &error.message,
            error.help.as_deref(),
        ))))
    }
}

fn fields(severity: &str, code: &str, message: &str, hint: Option<&str>) -> Vec<(u8, String)> {
    let all = [(b'S', severity), (b'V', severity), (b'C', code), (b'M', message)]
        .into_iter()
        .chain(hint.map(|hint| (b'H', hint)));
    all.map(|(kind, text)| (kind, text.replace('\0', " "))).collect()
}

/// Tools go by the code, as when they ask whether a table exists.
fn code_of(error: &Error) -> &'static str {
    const STARTS: [(&str, &str); 8] = [
        ("there is no table", "42P01"),
        ("there is no column", "42703"),
        ("there is no function", "42883"),
        ("there is no setting", "42704"),
        ("the statement was stopped", "57014"),
        ("this port only reads", "25006"),
        ("the transaction has failed", "25P02"),
        ("the statement's columns", "0A000"),
    ];
    STARTS.iter().find(|(start, _)| error.message.starts_with(start)).map_or_else(
        || match error.kind {
            Kind::Invalid => "42601",
            Kind::Failed => "22000",
            Kind::Conflict => "40001",
            Kind::Unavailable => "57P03",
            Kind::Internal => "XX000",
            Kind::NotFound => "26000",
            Kind::Unauthenticated => "28P01",
            Kind::Forbidden => "42501",
            Kind::Busy => "53300",
        },
        |(_, code)| code,
    )
}
