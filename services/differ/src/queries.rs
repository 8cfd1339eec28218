//! Takes the gateways' queries off the bus, one at a time, so that a partition never waits for a gateway.

use tokio::sync::{mpsc, oneshot};
use trueup_core::protocol::query::{Answer, Query};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::{Bus, Message};

pub type QuerySender = mpsc::Sender<(Query, oneshot::Sender<Answer>)>;

pub async fn relay(bus: Bus, partition: usize, queries: QuerySender) {
    let Ok(mut requests) = bus.serve(&subject::query(partition)).await else { return };
    while let Some(request) = requests.next().await {
        let answer = async |message| ask_partition(&queries, message).await.unwrap_or(Answer::Unknown).encode();
        // The gateway may have stopped waiting.
        let _ = request.answer(answer).await;
    }
}

async fn ask_partition(queries: &QuerySender, message: Message) -> Option<Answer> {
    let query = Query::decode(message.payload).ok()?;
    let (reply, answer) = oneshot::channel();
    queries.send((query, reply)).await.ok()?;
    answer.await.ok()
}
