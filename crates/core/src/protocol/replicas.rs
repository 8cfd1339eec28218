//! Who among the replicas of a service does what. Each replica works that out alone, from what all have announced.

use crate::model::bundle_id::PARTITIONS;

/// What a replica announces of itself.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Replica {
    pub id: u64,
    /// When it last joined.
    pub since: i64,
    /// Whether it is the active watcher.
    pub is_active: bool,
    /// Whether it lacks something that its work needs.
    pub is_unwell: bool,
    /// The partitions that it has, one bit for each. A differ of the first release does not say.
    pub partitions: Option<u32>,
}

/// Those that take work, oldest first: the ones that are well, or all if none is.
pub fn serving(replicas: &[Replica]) -> Vec<Replica> {
    let is_any_well = replicas.iter().any(|replica| !replica.is_unwell);
    let mut serving: Vec<Replica> =
        replicas.iter().copied().filter(|replica| !(is_any_well && replica.is_unwell)).collect();
    serving.sort_by_key(|replica| (replica.since, replica.id));
    serving
}

/// The one to be active: the one that already is, or else the oldest.
pub fn leader(replicas: &[Replica]) -> Option<u64> {
    serving(replicas).iter().min_by_key(|replica| !replica.is_active).map(|replica| replica.id)
}

/// The partitions that a replica is to have. The shares are equal, and no partition moves that need not.
pub fn partitions_of(id: u64, replicas: &[Replica]) -> u32 {
    if replicas.iter().any(|replica| replica.partitions.is_none()) {
        return dealt_in_turn(id, replicas);
    }
    let serving = serving(replicas);
    let quota = |rank: usize| (PARTITIONS + serving.len() - 1 - rank) / serving.len();
    let mut free = bits(0..PARTITIONS);
    let mut take = |among: u32, count: usize| {
        let taken = bits((0..PARTITIONS).filter(|partition| free & among & (1 << partition) != 0).take(count));
        free &= !taken;
        taken
    };
    let mut shares = Vec::new();
    for (rank, replica) in serving.iter().enumerate() {
        shares.push(take(replica.partitions.unwrap_or_default(), quota(rank)));
    }
    for (rank, share) in shares.iter_mut().enumerate() {
        *share |= take(u32::MAX, quota(rank) - share.count_ones() as usize);
    }
    serving.iter().position(|replica| replica.id == id).map_or(0, |rank| shares[rank])
}

/// As the first release deals them, so that every partition has a differ during an upgrade.
fn dealt_in_turn(id: u64, replicas: &[Replica]) -> u32 {
    let rank = replicas.iter().filter(|replica| replica.id < id).count();
    bits((0..PARTITIONS).filter(|partition| partition % replicas.len() == rank))
}

fn bits(partitions: impl Iterator<Item = usize>) -> u32 {
    partitions.map(|partition| 1 << partition).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica(id: u64) -> Replica {
        Replica { id, since: id as i64, partitions: Some(0), ..Replica::default() }
    }

    /// Has the replicas announce their shares in a random order, and returns how often one has taken a partition.
    fn settle(replicas: &mut [Replica], random: &mut fastrand::Rng) -> u32 {
        let mut taken = 0;
        while replicas.iter().any(|replica| replica.partitions != Some(partitions_of(replica.id, replicas))) {
            let index = random.usize(..replicas.len());
            let share = partitions_of(replicas[index].id, replicas);
            taken += (share & !replicas[index].partitions.replace(share).unwrap()).count_ones();
        }
        let shares: Vec<u32> = replicas.iter().filter_map(|replica| replica.partitions).collect();
        assert_eq!(shares.iter().sum::<u32>(), bits(0..PARTITIONS), "each partition has one differ");
        assert!(shares.iter().all(|a| shares.iter().all(|b| a.count_ones() <= b.count_ones() + 1)));
        taken
    }

    #[test]
    fn a_differ_that_joins_or_leaves_moves_only_its_own_share() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut replicas = Vec::new();
        for id in 0..1000 {
            if replicas.len() < 2 || (replicas.len() < 20 && random.bool()) {
                replicas.push(replica(id));
                let moved = settle(&mut replicas, &mut random);
                assert_eq!(Some(moved), replicas.last().unwrap().partitions.map(u32::count_ones));
            } else {
                let gone = replicas.remove(random.usize(..replicas.len()));
                assert_eq!(Some(settle(&mut replicas, &mut random)), gone.partitions.map(u32::count_ones));
            }
        }
    }

    #[test]
    fn a_replica_that_is_unwell_has_work_only_if_none_is_well() {
        let unwell = Replica { is_active: true, is_unwell: true, partitions: Some(0xffff), ..replica(1) };
        for (other_is_unwell, leads, share) in [(false, 2, 0), (true, 1, 0xff)] {
            let replicas = [unwell, Replica { is_unwell: other_is_unwell, ..replica(2) }];
            assert_eq!((leader(&replicas), partitions_of(1, &replicas)), (Some(leads), share));
        }
    }

    #[test]
    fn beside_a_differ_of_the_first_release_partitions_are_dealt_in_turn() {
        assert_eq!(partitions_of(2, &[Replica { partitions: None, ..replica(1) }, replica(2)]), 0xaaaa);
    }
}
