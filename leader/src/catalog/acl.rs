//! Who owns one object, and who has been granted what on it.

use serde::{Deserialize, Serialize};
use slipher_common::access::{ObjectClass, Privileges, Verb};
use slipher_common::{Result, SqlError, SqlState};

use super::principal::PrincipalId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl {
    pub owner: PrincipalId,
    /// The owner's own privileges are among them, and so can be given up.
    pub grants: Vec<Grant>,
}

/// There is at most one for a grantee and a grantor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub grantee: PrincipalId,
    pub grantor: PrincipalId,
    pub privileges: Privileges,
    /// Those of them that the grantee may pass on.
    pub grantable: Privileges,
}

impl Grant {
    pub fn new(grantee: PrincipalId, grantor: PrincipalId, privileges: Privileges) -> Self {
        Self {
            grantee,
            grantor,
            privileges,
            grantable: Privileges::NONE,
        }
    }
}

impl Acl {
    pub fn empty(owner: PrincipalId) -> Self {
        Self {
            owner,
            grants: Vec::new(),
        }
    }

    /// That of a new object, if no default privileges say otherwise.
    pub fn initial(class: ObjectClass, owner: PrincipalId) -> Self {
        let of_everyone = match class {
            ObjectClass::Database => Privileges::TEMPORARY,
            ObjectClass::Function => Privileges::EXECUTE,
            ObjectClass::Schema | ObjectClass::Relation => Privileges::NONE,
        };
        let mut acl = Self::empty(owner);
        acl.add(Grant::new(owner, owner, Privileges::all_on(class)));
        acl.add(Grant::new(PrincipalId::PUBLIC, owner, of_everyone));
        acl
    }

    pub fn held_by(&self, holders: &[PrincipalId]) -> Privileges {
        let grants = self
            .grants
            .iter()
            .filter(|grant| holders.contains(&grant.grantee));
        grants.fold(Privileges::NONE, |all, grant| all | grant.privileges)
    }

    /// By the grant option. The owner needs none.
    pub fn grantable_by(&self, user: PrincipalId) -> Privileges {
        let grants = self.grants.iter().filter(|grant| grant.grantee == user);
        grants.fold(Privileges::NONE, |all, grant| all | grant.grantable)
    }

    pub fn mentions(&self, id: PrincipalId) -> bool {
        self.owner == id || self.grants.iter().any(|grant| grant.grantee == id)
    }

    pub(super) fn add(&mut self, new: Grant) {
        match (self.grants.iter_mut())
            .find(|grant| (grant.grantee, grant.grantor) == (new.grantee, new.grantor))
        {
            Some(known) => {
                (known.privileges, known.grantable) = (
                    known.privileges | new.privileges,
                    known.grantable | new.grantable,
                )
            }
            None if new.privileges.is_empty() => {}
            None => self.grants.push(new),
        }
    }

    /// A REVOKE takes back only what `named.grantor` gave.
    pub(super) fn change(&mut self, verb: Verb, named: Grant) -> Result<()> {
        let may_lose_more = match verb {
            Verb::Grant { with_option } => {
                let grantable = if with_option {
                    named.privileges
                } else {
                    Privileges::NONE
                };
                self.add(Grant { grantable, ..named });
                false
            }
            Verb::Revoke {
                only_option,
                cascade,
            } => {
                for grant in &mut self.grants {
                    if (grant.grantee, grant.grantor) == (named.grantee, named.grantor) {
                        grant.grantable = grant.grantable - named.privileges;
                        if !only_option {
                            grant.privileges = grant.privileges - named.privileges;
                        }
                    }
                }
                self.grants.retain(|grant| !grant.privileges.is_empty());
                cascade
            }
        };
        let founded = self.founded();
        let is_kept = |grant: &Grant| founded.grants.contains(grant);
        if !may_lose_more && !self.grants.iter().all(is_kept) {
            return Err(SqlError::new(
                SqlState::DependentObjectsStillExist,
                "dependent privileges exist",
            )
            .hint("Use CASCADE to revoke them too."));
        }
        *self = founded;
        Ok(())
    }

    /// With only what an unbroken chain of grant options leads to from the owner.
    fn founded(&self) -> Self {
        let mut founded = Self::empty(self.owner);
        loop {
            let before = founded.clone();
            for &grant in &self.grants {
                let allowed = if grant.grantor == self.owner {
                    grant.privileges
                } else {
                    founded.grantable_by(grant.grantor)
                };
                founded.add(Grant {
                    privileges: grant.privileges & allowed,
                    grantable: grant.grantable & allowed,
                    ..grant
                });
            }
            if founded == before {
                return founded;
            }
        }
    }

    pub(super) fn hand_over(&mut self, owner: PrincipalId) {
        let former = std::mem::replace(self, Self::empty(owner));
        let successor = |id| if id == former.owner { owner } else { id };
        for grant in &former.grants {
            self.add(Grant {
                grantee: successor(grant.grantee),
                grantor: successor(grant.grantor),
                ..*grant
            });
        }
    }
}
