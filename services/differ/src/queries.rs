//! Takes the gateways' queries off the bus, one at a time, so that a partition never waits for a gateway.

use tokio::sync::{mpsc, oneshot};
use trueup_core::protocol::query::{Answer, Query};
use trueup_proto::{Wire, subject};
use trueup_runtime::bus::{Bus, Message};

pub type Asked = (Query, oneshot::Sender<Answer>);

pub async fn relay(bus: Bus, partition: usize, queries: mpsc::Sender<Asked>) {
    let Ok(mut requests) = bus.serve(&subject::query(partition)).await else { return };
    while let Some(request) = requests.next().await {
        let ask = async |message: Message| {
            let (reply, answer) = oneshot::channel();
            queries.send((Query::decode(message.payload).ok()?, reply)).await.ok()?;
            answer.await.ok()
        };
        let _ = request.answer(async |message| ask(message).await.unwrap_or(Answer::Unknown).encode()).await;
    }
}
