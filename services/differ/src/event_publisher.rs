//! Sends one partition's records to the gateways and its Kubernetes Events to the appliers, in the background.

use tokio::task::JoinSet;
use trueup_core::events::Record;
use trueup_core::kubernetes::api_error::Category;
use trueup_core::protocol::message::{Command, Lane};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::Bus;
use trueup_runtime::metrics;

use crate::command;

pub struct EventPublisher {
    bus: Bus,
    subject: String,
    tasks: JoinSet<()>,
}

impl EventPublisher {
    pub fn new(bus: Bus, partition: usize) -> Self {
        Self { bus, subject: subject::event(partition), tasks: JoinSet::new() }
    }

    /// How many publications and Events are still under way.
    pub fn backlog(&mut self) -> usize {
        while self.tasks.try_join_next().is_some() {}
        self.tasks.len()
    }

    pub fn publish(&mut self, records: Vec<Record>) {
        let bus = self.bus.clone();
        let subject = self.subject.clone();
        self.tasks.spawn(async move {
            // The scheduler's history still has the records that are lost here.
            let _ = bus.publish(&subject, records.encode()).await;
        });
    }

    pub fn write_event(&mut self, command: Command) {
        self.tasks.spawn(write_event_once(self.bus.clone(), command));
    }
}

async fn write_event_once(bus: Bus, command: Command) {
    let bundle = command.bundle.clone();
    let result = match command::request(&bus, Lane::Bulk, command).await.outcome {
        Ok(_) => "written",
        // Its Bundle or its namespace is being deleted, or another applier was faster.
        Err(error) if matches!(error.category, Category::Conflict | Category::NoNamespace | Category::Exists) => return,
        Err(error) => {
            tracing::debug!(%bundle, "an Event is lost: {}", error.message);
            "failed"
        }
    };
    metrics::EVENTS.with_label_values(&[result]).inc();
}
