//! The queues and their slots, which are given out in the order in which they are asked for.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::config::{QueueConfig, WlmConfig};
use crate::catalog::Rights;

/// The service classes are numbered as in Redshift.
const SUPERUSER_CLASS: u32 = 5;
const FIRST_USER_CLASS: u32 = 6;
const FAST_LANE_CLASS: u32 = 14;
const FAST_LANE_SLOTS: u32 = 8;
const MAINTENANCE_CLASS: u32 = 15;
const MAINTENANCE_MEMORY_PERCENT: u32 = 50;

pub struct Queue {
    pub class: u32,
    pub config: QueueConfig,
    pub slots: Arc<Semaphore>,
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
        config,
    })
}

impl Queues {
    pub fn new(config: WlmConfig) -> Self {
        let fast_lane = || queue((FAST_LANE_CLASS, QueueConfig::with_slots(FAST_LANE_SLOTS)));
        Self {
            superuser: queue((SUPERUSER_CLASS, QueueConfig::with_slots(1))),
            of_users: (FIRST_USER_CLASS..).zip(config.queues).map(queue).collect(),
            fast_lane: config.has_fast_lane.then(fast_lane),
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
