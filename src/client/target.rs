//! Turns a connection URL into a server's address and a login, filling in from libpq's
//! variables and then from Slipher's defaults.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ValueEnum;
use tokio_postgres::Config;
use tokio_postgres::config::{self, Host};

use super::socket::{Ssl, SslMode};

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
pub struct Target {
    pub host: String,
    pub port: u16,
    pub ssl: Ssl,
    pub config: Config,
}

impl Target {
    /// For the server's own SQL port, which listens at `address`.
    pub fn own(mut address: SocketAddr, needs_tls: bool, mut config: Config) -> Self {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        config.ssl_mode(config::SslMode::Disable);
        let mode = if needs_tls {
            SslMode::Require
        } else {
            SslMode::Disable
        };
        Self {
            host: address.ip().to_string(),
            port: address.port(),
            ssl: Ssl { mode, root: None },
            config,
        }
    }

    pub fn parse(url: &str) -> anyhow::Result<Self> {
        Self::parse_with(url, &|name| {
            std::env::var(name).ok().filter(|value| !value.is_empty())
        })
    }

    fn parse_with(url: &str, variable: Variables) -> anyhow::Result<Self> {
        let (url, ssl) = take_ssl(url, variable)?;
        // The URL may hold a password, so errors do not repeat it.
        let mut config: Config = url
            .parse()
            .context("expected a URL such as postgres://user@host:5439/database")?;
        refuse_unsupported(&config)?;
        let host = match (config.get_hosts(), config.get_hostaddrs()) {
            ([Host::Tcp(host)], []) if !host.is_empty() => host.clone(),
            ([] | [Host::Tcp(_)], []) => variable("PGHOST").unwrap_or("127.0.0.1".to_owned()),
            _ => bail!("the URL must name one host, to be reached over TCP"),
        };
        // The parser reports PostgreSQL's port for a host that was given none.
        let after_login = url.rsplit('@').next().unwrap_or(&url);
        let names_5432 = [":5432", "port=5432"]
            .iter()
            .any(|text| after_login.contains(text));
        let port = config.get_ports().last().copied();
        let port = match (
            port.filter(|port| *port != 5432 || names_5432),
            variable("PGPORT"),
        ) {
            (None, Some(port)) => port.parse().context("PGPORT is not a port")?,
            (port, _) => port.unwrap_or(5439),
        };

        let or_default = |name, default: &str| variable(name).unwrap_or(default.to_owned());
        if config.get_user().is_none_or(str::is_empty) {
            config.user(or_default("PGUSER", "admin"));
        }
        if config.get_dbname().is_none() {
            config.dbname(or_default("PGDATABASE", "dev"));
        }
        if config.get_application_name().is_none() {
            config.application_name(or_default("PGAPPNAME", "slipher sql"));
        }
        // Where a server runs, the first is its superuser's.
        let mut names = ["SLIPHER_PASSWORD", "PGPASSWORD"];
        if config.get_user() != Some("admin") {
            names.reverse();
        }
        if let (None, Some(password)) =
            (config.get_password(), names.into_iter().find_map(variable))
        {
            config.password(password);
        }
        if let (None, Some(options)) = (config.get_options(), variable("PGOPTIONS")) {
            config.options(options);
        }
        if let (None, Some(seconds)) = (config.get_connect_timeout(), variable("PGCONNECT_TIMEOUT"))
            && let seconds @ 1.. = seconds
                .parse()
                .context("PGCONNECT_TIMEOUT is not a number of seconds")?
        {
            config.connect_timeout(Duration::from_secs(seconds));
        }
        // The socket that the library is given has its TLS already.
        let mode = match config.get_ssl_mode() {
            config::SslMode::Disable => SslMode::Disable,
            config::SslMode::Require => SslMode::Require,
            _ => ssl.mode,
        };
        config.ssl_mode(config::SslMode::Disable);
        Ok(Self {
            host,
            port,
            ssl: Ssl { mode, ..ssl },
            config,
        })
    }

    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    pub fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or_default()
    }
}

/// The library acts on these only for a socket that it opens itself.
fn refuse_unsupported(config: &Config) -> anyhow::Result<()> {
    let usual = Config::new();
    let options = [
        (
            "keepalives_idle",
            config.get_keepalives_idle() != usual.get_keepalives_idle(),
        ),
        (
            "keepalives_interval",
            config.get_keepalives_interval().is_some(),
        ),
        (
            "keepalives_retries",
            config.get_keepalives_retries().is_some(),
        ),
        ("tcp_user_timeout", config.get_tcp_user_timeout().is_some()),
        (
            "sslnegotiation=direct",
            config.get_ssl_negotiation() != usual.get_ssl_negotiation(),
        ),
        (
            "target_session_attrs=read-only",
            config.get_target_session_attrs() == config::TargetSessionAttrs::ReadOnly,
        ),
    ];
    match options.iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => bail!("{option} is not supported"),
        None => Ok(()),
    }
}

/// Takes out of a URL the two keys that `tokio_postgres` does not know in full.
fn take_ssl(url: &str, variable: Variables) -> anyhow::Result<(String, Ssl)> {
    let query_start = url.find('@').map_or(0, |at| at + 1);
    let (base, query) = match url[query_start..].split_once('?') {
        Some((_, query)) => (&url[..url.len() - query.len()], query),
        None => (url, ""),
    };
    let mut pairs = Vec::from_iter(query.split('&'));
    let mut take = |key: &str, name: &str| {
        let given = pairs.extract_if(.., |pair| pair.starts_with(key)).last();
        let given = given.map(|pair| {
            percent_encoding::percent_decode_str(&pair[key.len()..])
                .decode_utf8_lossy()
                .into_owned()
        });
        given
            .or_else(|| variable(name))
            .filter(|value| !value.is_empty())
    };
    let (mode, root) = (
        take("sslmode=", "PGSSLMODE"),
        take("sslrootcert=", "PGSSLROOTCERT"),
    );
    let Ok(mode) = mode.map_or(Ok(SslMode::Prefer), |mode| SslMode::from_str(&mode, false)) else {
        bail!("sslmode must be disable, prefer, require, verify-ca or verify-full");
    };
    // As in libpq, the system's authorities vouch for nothing unless the name is checked.
    let (mode, root) = match root.as_deref() {
        Some("system") => (SslMode::VerifyFull, None),
        _ => (mode, root.map(Into::into)),
    };
    Ok((base.to_owned() + &pairs.join("&"), Ssl { mode, root }))
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn missing_parts_take_defaults() {
        for (url, expected) in [
            ("postgres://", "admin 127.0.0.1 5439 dev"),
            ("postgres://localhost", "admin localhost 5439 dev"),
            ("postgres://ann:5432@/sales", "ann 127.0.0.1 5439 sales"),
            ("postgres://:5432", "admin 127.0.0.1 5432 dev"),
            ("postgresql://[::1]?port=7", "admin ::1 7 dev"),
        ] {
            let target = Target::parse_with(url, &|_| None).unwrap();
            let (user, database) = (target.user(), target.database());
            assert_eq!(
                format!("{user} {} {} {database}", target.host, target.port),
                expected
            );
        }
        for url in ["postgres://a,b", "postgres://?tcp_user_timeout=5"] {
            assert!(Target::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn the_superusers_password_gives_way_to_another_users() {
        let variable = |name: &str| name.contains("PASSWORD").then(|| name.to_owned());
        for (url, expected) in [
            ("postgres://", "SLIPHER_PASSWORD"),
            ("postgres://ann@", "PGPASSWORD"),
        ] {
            let target = Target::parse_with(url, &variable).unwrap();
            assert_eq!(target.config.get_password(), Some(expected.as_bytes()));
        }
    }
}
