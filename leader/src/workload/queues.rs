//! The queues and their slots, which are given out in the order in which they are asked for.

use std::sync::Arc;
use std::time::Duration;

use slipher_common::{Result, SqlError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::config::{QueueConfig, WlmConfig};
use crate::catalog::Rights;

/// The service classes are numbered as in Redshift.
const SUPERUSER_CLASS: u32 = 5;
const FIRST_USER_CLASS: u32 = 6;
const FAST_LANE_CLASS: u32 = 14;
const FAST_LANE_SLOTS: u32 = 8;
const MAINTENANCE_CLASS: u32 = 15;
const MAINTENANCE_MEMORY_PERCENT: u32 = 50;
/// A large statement has work for every core, so more of them at once gain nothing, and take the
/// slots that small ones need. A paced queue lets this many begin,
const LARGE_AT_ONCE: usize = 2;
/// and another when one has ended or has run for this long. Thus a long one holds nobody back.
const HEAD_START: Duration = Duration::from_secs(1);
/// The fast lane is for queries that have their first rows this soon. One that is still being read
/// by then goes on without its slot.
pub const MAX_SHORT_TIME: Duration = Duration::from_secs(2);

pub struct Queue {
    pub class: u32,
    pub config: QueueConfig,
    slots: Arc<Semaphore>,
    head_starts: Arc<Semaphore>,
}

/// Dropping it lets others in.
pub struct Permit {
    _slots: Held,
    _head_start: Option<Held>,
}

enum Held {
    UntilDropped { _permit: OwnedSemaphorePermit },
    OrUntilLate { _timer: AbortOnDropHandle<()> },
}

async fn take(from: &Arc<Semaphore>, count: u32, limit: Option<Duration>) -> Result<Held> {
    let permit = Arc::clone(from).acquire_many_owned(count).await;
    let permit = permit.map_err(SqlError::internal)?;
    let Some(limit) = limit else {
        return Ok(Held::UntilDropped { _permit: permit });
    };
    let timer = tokio::spawn(async move {
        tokio::time::sleep(limit).await;
        drop(permit);
    });
    let _timer = AbortOnDropHandle::new(timer);
    Ok(Held::OrUntilLate { _timer })
}

impl Queue {
    /// A large statement takes no slot until it can begin, so that small ones pass it.
    pub async fn enter(&self, slots: u32, is_large: bool) -> Result<Permit> {
        let head_start = match is_large && self.config.is_paced {
            true => Some(take(&self.head_starts, 1, Some(HEAD_START)).await?),
            false => None,
        };
        Ok(Permit {
            _slots: take(&self.slots, slots, self.config.max_slot_time).await?,
            _head_start: head_start,
        })
    }
}

pub struct Queues {
    /// For an administrator who must get past all the others.
    superuser: Arc<Queue>,
    /// Never empty.
    of_users: Vec<Arc<Queue>>,
    pub fast_lane: Option<Arc<Queue>>,
    pub maintenance: Arc<Queue>,
}

fn queue((class, config): (u32, QueueConfig)) -> Arc<Queue> {
    Arc::new(Queue {
        class,
        slots: Arc::new(Semaphore::new(config.slots as usize)),
        head_starts: Arc::new(Semaphore::new(LARGE_AT_ONCE)),
        config,
    })
}

impl Queues {
    pub fn new(config: WlmConfig) -> Self {
        let fast_lane = QueueConfig {
            max_slot_time: Some(MAX_SHORT_TIME),
            ..QueueConfig::with_slots(FAST_LANE_SLOTS)
        };
        Self {
            superuser: queue((SUPERUSER_CLASS, QueueConfig::with_slots(1))),
            of_users: (FIRST_USER_CLASS..).zip(config.queues).map(queue).collect(),
            fast_lane: config
                .has_fast_lane
                .then(|| queue((FAST_LANE_CLASS, fast_lane))),
            maintenance: queue((
                MAINTENANCE_CLASS,
                QueueConfig {
                    memory_percent: MAINTENANCE_MEMORY_PERCENT,
                    ..QueueConfig::with_slots(1)
                },
            )),
        }
    }

    pub fn of(&self, rights: &Rights, query_group: &str) -> &Arc<Queue> {
        if query_group.eq_ignore_ascii_case("superuser") && rights.is_superuser() {
            return &self.superuser;
        }
        let names_it = |queue: &&Arc<Queue>| {
            let mut identities = rights.memberships().chain([&rights.user]);
            queue.config.query_groups.is_match(query_group)
                || identities.any(|it| queue.config.named(it.kind).is_match(&it.name))
        };
        let default = &self.of_users[self.of_users.len() - 1];
        self.of_users.iter().find(names_it).unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn large_statements_begin_two_at_a_time_and_small_ones_pass_them() {
        let queue = &Queues::new(WlmConfig::default()).of_users[0];
        let first = queue.enter(1, true).await.unwrap();
        let _second = queue.enter(1, true).await.unwrap();
        assert!(queue.enter(1, true).now_or_never().is_none());
        assert!(queue.enter(3, false).now_or_never().is_some());

        drop(first);
        tokio::task::yield_now().await;
        let _third = queue.enter(1, true).now_or_never().unwrap();
        // Those that go on and on still come to fill the slots.
        let _rest = queue.enter(3, true).await.unwrap();
        assert!(queue.enter(1, false).now_or_never().is_none());
    }
}
