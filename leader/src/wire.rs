//! Decides who may log in, and gives each client a session.

use std::sync::Arc;

use async_trait::async_trait;
use slipher_common::Result;
use slipher_common::access::PrincipalKind;
use slipher_protocol::{Backend, Challenge, Login, Notices, Verifiers};

use crate::catalog::{PrincipalId, now_micros};
use crate::commands::Warehouse;
use crate::session::Session;

pub struct SqlPort {
    pub warehouse: Arc<Warehouse>,
    /// Whether only this machine can reach the port.
    pub loopback: bool,
    pub max_connections: usize,
}

#[async_trait]
impl Backend for SqlPort {
    type Session = Session;

    fn challenge(&self, login: &Login) -> Result<Challenge> {
        self.warehouse.cluster.slice_map()?;
        let snapshot = self.warehouse.catalog.latest();
        // An unknown user, or one whose password has expired, meets a challenge like any other.
        let user = snapshot.access.named(PrincipalKind::User, &login.user).ok();
        let user = user.filter(|user| {
            user.account
                .valid_until_micros
                .is_none_or(|end| now_micros() < end)
        });
        Ok(match user.map(|user| (user.id, &user.account.verifiers)) {
            Some((PrincipalId::ADMIN, None)) if self.loopback => Challenge::Trust,
            Some((_, Some(stored))) => Challenge::Password(Verifiers(stored.clone())),
            _ => Challenge::Password(Verifiers::default()),
        })
    }

    async fn connect(&self, login: Login, notices: Notices) -> Result<Session> {
        Session::new(
            Arc::clone(&self.warehouse),
            login,
            notices,
            Some(self.max_connections),
        )
    }
}
