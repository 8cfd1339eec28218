//! Whether a message of a partition's stream follows from the last one.

/// The epoch of the watcher that sent a message, and its sequence number.
pub type Position = (u64, u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// A replay begins, so all that was observed is to be forgotten.
    Restart,
    Next,
    /// What is known can no longer be trusted, for this reason, and a replay is needed.
    Gap(&'static str),
    /// It means nothing until a replay begins.
    Adrift,
}

/// Places a message. `last` is that of the last one, while none has been missed since a replay began.
pub fn order(last: Option<Position>, (epoch, sequence): Position, begins_replay: bool) -> Order {
    match last {
        _ if begins_replay => Order::Restart,
        Some(last) if last == (epoch, sequence.wrapping_sub(1)) => Order::Next,
        Some((last, _)) if last == epoch => Order::Gap("gap"),
        Some(_) => Order::Gap("epoch"),
        None => Order::Adrift,
    }
}
