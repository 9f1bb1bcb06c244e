//! CREATE, ALTER and DROP of users, groups and roles, and their members.

use slipher_common::access::{PrincipalKind, Verb};
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::{Response, Severity, Verifiers};
use slipher_sql::instant_micros;
use slipher_sql::statement::{AccessCommand, PrincipalName, Removal, UserOption};

use super::Command;
use crate::catalog::{AccessChange, Change, Principal, PrincipalId, SUPERUSER, denied};

const JOIN: Verb = Verb::Grant { with_option: false };

impl Command {
    pub(super) fn access(&mut self, command: &AccessCommand) -> Result<Response> {
        let tag =
            |verb: &str, kind: PrincipalKind| format!("{verb} {}", kind.to_string().to_uppercase());
        let verb_tag = |verb: &Verb| {
            if matches!(verb, Verb::Grant { .. }) {
                "GRANT"
            } else {
                "REVOKE"
            }
            .to_owned()
        };
        if self.scope.names.rights.is_superuser() {
            self.authorize(None)?;
        }
        let (tag, outcome) = match command {
            AccessCommand::Create {
                principal,
                options,
                members,
            } => (
                tag("CREATE", principal.kind),
                self.create_principal(principal, options, members),
            ),
            AccessCommand::AlterUser(name, options) => (
                tag("ALTER", PrincipalKind::User),
                self.alter_user(name.as_deref(), options),
            ),
            AccessCommand::Rename(principal, name) => (
                tag("ALTER", principal.kind),
                self.rename_principal(principal, name),
            ),
            AccessCommand::Drop(kind, removal) => {
                (tag("DROP", *kind), self.drop_principals(*kind, removal))
            }
            AccessCommand::Membership { verb, of, members } => {
                let is_group = of.iter().any(|it| it.kind == PrincipalKind::Group);
                (
                    if is_group {
                        tag("ALTER", PrincipalKind::Group)
                    } else {
                        verb_tag(verb)
                    },
                    self.change_members(*verb, of, members),
                )
            }
            AccessCommand::FunctionOwner(function, user) => (
                "ALTER FUNCTION".to_owned(),
                self.hand_over(self.scope.names.function(function)?.id, user),
            ),
            AccessCommand::Privileges(on, grant) => (verb_tag(&grant.verb), self.grant(on, grant)),
            AccessCommand::DefaultPrivileges {
                users,
                schemas,
                class,
                grant,
            } => (
                "ALTER DEFAULT PRIVILEGES".to_owned(),
                self.grant_by_default(users, schemas, *class, grant),
            ),
        };
        outcome.map(|()| Response::done(tag))
    }

    /// Makes the commit depend on the user's still being a superuser, or an admin of `role`.
    pub(super) fn authorize(&mut self, role: Option<PrincipalId>) -> Result<()> {
        self.apply(Change::Access(AccessChange::Authorize {
            user: self.scope.user.id,
            role,
        }))
    }

    pub(super) fn principal(&self, name: &PrincipalName) -> Result<&Principal> {
        self.scope.names.rights.access.named(name.kind, &name.name)
    }

    fn create_principal(
        &mut self,
        new: &PrincipalName,
        options: &[UserOption],
        members: &[String],
    ) -> Result<()> {
        self.scope
            .names
            .rights
            .require_superuser(&format!("create a {}", new.kind))?;
        check_name(&new.name)?;
        let id = PrincipalId(self.warehouse.catalog.new_oid());
        self.put_principal(Principal::new(id, new.kind, &new.name), options)?;
        for name in members {
            let member = self.scope.names.user(name)?;
            self.apply(Change::Access(AccessChange::Membership {
                verb: JOIN,
                member,
                of: id,
            }))?;
        }
        Ok(())
    }

    /// Anyone may change their own password and settings.
    fn alter_user(&mut self, name: Option<&str>, options: &[UserOption]) -> Result<()> {
        let rights = &self.scope.names.rights;
        let user = name.map_or(Ok(&*rights.user), |name| {
            rights.access.named(PrincipalKind::User, name)
        })?;
        let is_personal = |option: &UserOption| {
            matches!(
                option,
                UserOption::Password(Some(_)) | UserOption::Setting(..)
            )
        };
        if user.id != rights.user.id || !options.iter().all(is_personal) {
            rights.require_superuser("alter a user in this way")?;
        }
        self.put_principal(user.next_version(), options)
    }

    fn put_principal(&mut self, mut principal: Principal, options: &[UserOption]) -> Result<()> {
        let (account, mut groups) = (&mut principal.account, Vec::new());
        for option in options {
            match option {
                UserOption::Password(None) => account.verifiers = Some(Vec::new()),
                UserOption::Password(Some(secret)) => {
                    account.verifiers = Some(Verifiers::of_clause(&principal.name, &secret.0)?.0)
                }
                UserOption::CreateDb(may) => account.creates_databases = *may,
                UserOption::Superuser(is) => account.is_superuser = *is,
                UserOption::SeesAllActivity(does) => account.sees_all_activity = *does,
                UserOption::InGroups(names) => groups.extend(names),
                UserOption::ValidUntil(time) if time.eq_ignore_ascii_case("infinity") => {
                    account.valid_until_micros = None
                }
                UserOption::ValidUntil(time) => {
                    account.valid_until_micros =
                        Some(instant_micros(&self.scope.plain_binder(), time)?)
                }
                UserOption::ConnectionLimit(limit) => account.connection_limit = *limit,
                UserOption::SessionTimeoutSeconds(seconds) => {
                    account.session_timeout_seconds = *seconds
                }
                UserOption::Setting(name, None) if name == "all" => account.settings.clear(),
                UserOption::Setting(name, value) => {
                    // The statement's copy of the settings is thrown away, so this is only a test.
                    self.scope.settings.set(name, value.as_deref(), false)?;
                    match value {
                        Some(value) => account.settings.insert(name.clone(), value.clone()),
                        None => account.settings.remove(name),
                    };
                }
            }
        }
        let is_barred = account.verifiers.as_ref().is_some_and(Vec::is_empty)
            || account.valid_until_micros.is_some();
        if principal.id == PrincipalId::ADMIN && (is_barred || !account.is_superuser) {
            return Err(denied(format_args!(
                ": \"{SUPERUSER}\" must stay a superuser who can log in"
            )));
        }
        let member = principal.id;
        self.apply(Change::Access(AccessChange::Put(principal)))?;
        for name in groups {
            let of = self
                .scope
                .names
                .rights
                .access
                .named(PrincipalKind::Group, name)?
                .id;
            self.apply(Change::Access(AccessChange::Membership {
                verb: JOIN,
                member,
                of,
            }))?;
        }
        Ok(())
    }

    fn rename_principal(&mut self, old: &PrincipalName, name: &str) -> Result<()> {
        self.scope
            .names
            .rights
            .require_superuser(&format!("rename a {}", old.kind))?;
        check_name(name)?;
        let mut principal = self.changeable(self.principal(old)?)?.next_version();
        principal.name = name.to_owned();
        if let Some(stored) = &mut principal.account.verifiers {
            let mut verifiers = Verifiers(std::mem::take(stored));
            if verifiers.forget_name() {
                self.tell(Severity::Notice, "MD5 password cleared because of user rename; set the password again for Amazon's drivers".to_owned());
            }
            *stored = verifiers.0;
        }
        self.apply(Change::Access(AccessChange::Put(principal)))
    }

    fn drop_principals(&mut self, kind: PrincipalKind, removal: &Removal<String>) -> Result<()> {
        self.scope
            .names
            .rights
            .require_superuser(&format!("drop a {kind}"))?;
        for name in &removal.names {
            let found = self.scope.names.rights.access.named(kind, name);
            if let Some(principal) = self.unless_missing(found, removal.if_exists)? {
                let id = self.changeable(principal)?.id;
                self.apply(Change::Access(AccessChange::Drop {
                    id,
                    force: removal.cascade,
                }))?;
            }
        }
        Ok(())
    }

    fn changeable<'a>(&self, principal: &'a Principal) -> Result<&'a Principal> {
        let Principal { id, kind, name, .. } = principal;
        if id.is_built_in() {
            return Err(denied(format_args!(": {kind} \"{name}\" is built in")));
        }
        if *id == self.scope.user.id {
            return Err(SqlError::new(
                SqlState::ObjectInUse,
                "the current user cannot be dropped or renamed",
            ));
        }
        Ok(principal)
    }

    fn change_members(
        &mut self,
        verb: Verb,
        of: &[PrincipalName],
        members: &[PrincipalName],
    ) -> Result<()> {
        for name in of {
            let (of, rights) = (self.principal(name)?.id, &self.scope.names.rights);
            if rights.user.member_of.get(&of) != Some(&true) {
                rights.require_superuser(&format!(
                    "change the members of {} {}",
                    name.kind, name.name
                ))?;
            }
            self.authorize(Some(of))?;
            for member in members {
                let member = self.principal(member)?;
                let has_option = verb == Verb::Grant { with_option: true };
                let refusal = match member.kind {
                    PrincipalKind::User => None,
                    PrincipalKind::Group => Some("a role cannot be granted to a group"),
                    PrincipalKind::Role if member.id.is_built_in() => {
                        Some("a built-in role cannot be changed")
                    }
                    PrincipalKind::Role => {
                        has_option.then_some("only a user can have the admin option")
                    }
                };
                if let Some(refusal) = refusal {
                    return Err(SqlError::new(SqlState::InvalidGrantOperation, refusal));
                }
                self.apply(Change::Access(AccessChange::Membership {
                    verb,
                    member: member.id,
                    of,
                }))?;
            }
        }
        Ok(())
    }
}

fn check_name(name: &str) -> Result<()> {
    match name == "public" || name.starts_with("sys:") {
        true => Err(SqlError::new(
            SqlState::ReservedName,
            format!("the name \"{name}\" is reserved"),
        )),
        false => Ok(()),
    }
}
