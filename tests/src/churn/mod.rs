//! The workload of the chaos and soak runs: revisions keep changing, while others edit, delete and copy objects.

mod bundle;
mod judge;
mod objects;
mod pushes;
mod rollouts;
mod survivors;

use std::collections::{HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use trueup_core::kubernetes::object::Document;
use trueup_runtime::cluster::{Cluster, Request, Url};

pub use judge::{EXPECTED_RECOVERY, Judge};
pub use objects::{NAMESPACE, WIDGET_CRD, widget_crd};
pub use pushes::{PUSH_NAMESPACE, Pushes};
pub use rollouts::{ROLLOUT_NAMESPACE, Rollouts};
pub use survivors::{SURVIVOR_NAMESPACES, Survivors};

use self::bundle::Bundle;
use self::objects::{Kind, Object, RESIDENTS, VISITORS, WIDGET, WRONG};
use crate::eventually;

const BUNDLES: usize = 6;
const OBJECTS: usize = 48;
/// How many objects there are once they have been stocked up, and how many one revision drops or hands over.
const STOCK: usize = 400;
const AT_ONCE: usize = 16;
const COPIES: usize = 8;
const STEP: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Churn {
    cluster: Cluster,
    rng: StdRng,
    bundles: Vec<Bundle>,
    /// Names objects and revisions.
    counter: u64,
    /// The object that was last dropped, with its Bundle. It may come back.
    dropped: Option<(usize, Object)>,
    /// Every time during which an object may have been undeclared, or waiting to be made anew.
    absences: Vec<Absence>,
    /// Foreign objects that carry the annotations and `managedFields` of declared ones.
    copies: VecDeque<Object>,
    pub revisions: usize,
    pub meddlings: usize,
    pub handovers: usize,
    pub recreations: usize,
}

#[derive(Clone)]
struct Absence {
    name: String,
    from: Timestamp,
    until: Timestamp,
}

impl Churn {
    /// The ServiceAccount of [`NAMESPACE`] must have been granted.
    pub async fn start(cluster: &Cluster, seed: u64) -> anyhow::Result<Self> {
        insist(cluster, Request::create(Url::crds(), Document::new(&widget_crd()))).await?;
        let mut churn = Self {
            cluster: cluster.clone(),
            rng: StdRng::seed_from_u64(seed),
            bundles: (0..BUNDLES).map(|number| Bundle::new(format!("bundle-{number}"), number % 2 == 1)).collect(),
            counter: 0,
            dropped: None,
            absences: Vec::new(),
            copies: VecDeque::new(),
            revisions: 0,
            meddlings: 0,
            handovers: 0,
            recreations: 0,
        };
        for number in 0..OBJECTS {
            let object = churn.new_object(&RESIDENTS, "object")?;
            churn.bundles[number % BUNDLES].objects.push(object);
        }
        for bundle in 0..BUNDLES {
            churn.publish(bundle).await?;
        }
        Ok(churn)
    }

    /// Declares many objects for later revisions to drop. All must be in sync, so no recreation is pending.
    pub async fn stock_up(&mut self) -> anyhow::Result<()> {
        let declared: HashSet<String> = self.declared().map(|(_, object)| object.name.clone()).collect();
        for absence in self.absences.iter_mut().filter(|absence| declared.contains(&absence.name)) {
            absence.until = absence.until.min(Timestamp::now());
        }
        for number in declared.len()..STOCK {
            // A Widget goes with its CRD, and so is seldom left for trueup to delete.
            let object = self.new_object(&RESIDENTS[..2], "object")?;
            self.bundles[number % BUNDLES].objects.push(object);
        }
        for bundle in 0..BUNDLES {
            self.publish(bundle).await?;
        }
        Ok(())
    }

    /// It stops only between steps, so what is declared is always known.
    pub async fn run(&mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        while stop.run_until_cancelled(tokio::time::sleep(STEP)).await.is_some() {
            let bundle = self.rng.random_range(0..BUNDLES);
            match self.rng.random_range(0..32) {
                0..2 => self.change(bundle).await?,
                2..6 if self.declared().count() > OBJECTS => self.drop_one(bundle).await?,
                2..6 => self.add_one(bundle).await?,
                6..8 => self.move_one(bundle).await?,
                8 => self.swap_visitor().await?,
                9..11 => self.recreate_one(bundle).await?,
                11..19 if self.bundles[bundle].objects.len() > OBJECTS / BUNDLES + 2 => self.shed(bundle).await?,
                _ => self.meddle(bundle).await?,
            }
        }
        Ok(())
    }

    /// Follows a restore of the cluster to the time of an earlier copy. Returns the revisions that this has undone.
    pub fn go_back_to(&mut self, earlier: Self) -> RangeInclusive<u64> {
        let now = Timestamp::now();
        for absence in &mut self.absences[earlier.absences.len()..] {
            absence.until = absence.until.min(now);
        }
        (self.bundles, self.dropped, self.copies) = (earlier.bundles, earlier.dropped, earlier.copies);
        earlier.counter + 1..=self.counter
    }

    fn declared(&self) -> impl Iterator<Item = (&Bundle, &Object)> {
        self.bundles.iter().flat_map(|bundle| bundle.objects.iter().map(move |object| (bundle, object)))
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn new_object(&mut self, kinds: &[Kind], stem: &str) -> anyhow::Result<Object> {
        let kind = *kinds.choose(&mut self.rng).context("there is no kind")?;
        let number = self.next_number();
        let frozen_at = (kind.name == "ConfigMap" && self.rng.random_ratio(1, 3)).then_some(number);
        Ok(Object { kind, name: format!("{stem}-{number}"), revision: number, frozen_at })
    }

    fn take_any(&mut self, bundle: usize) -> Option<Object> {
        let objects = &mut self.bundles[bundle].objects;
        (objects.len() > 2).then(|| objects.swap_remove(self.rng.random_range(0..objects.len())))
    }

    async fn publish(&mut self, bundle: usize) -> anyhow::Result<()> {
        self.revisions += 1;
        self.bundles[bundle].publish(&self.cluster, self.rng.random()).await
    }

    async fn declare(&mut self, bundle: usize, object: Object) -> anyhow::Result<()> {
        let revision = self.next_number();
        self.bundles[bundle].objects.push(Object { revision, ..object });
        self.publish(bundle).await
    }

    /// Most objects stay as they are, since a new declaration would cover up a repair that was missed.
    async fn change(&mut self, bundle: usize) -> anyhow::Result<()> {
        let revision = self.next_number();
        for object in &mut self.bundles[bundle].objects {
            if self.rng.random_ratio(1, 3) {
                object.revision = revision;
            }
        }
        self.publish(bundle).await
    }

    fn note_absence(&mut self, object: &Object) {
        self.absences.push(Absence { name: object.name.clone(), from: Timestamp::now(), until: Timestamp::MAX });
    }

    async fn drop_one(&mut self, bundle: usize) -> anyhow::Result<()> {
        let Some(object) = self.take_any(bundle) else { return Ok(()) };
        self.note_absence(&object);
        self.dropped = Some((bundle, object));
        self.publish(bundle).await
    }

    /// One revision drops many objects. Another Bundle has just declared some of them, and those must stay.
    ///
    /// It never drops the last of a kind: an object that is handed over just then is left behind, as a stray.
    async fn shed(&mut self, from: usize) -> anyhow::Result<()> {
        let to = (from + self.rng.random_range(1..BUNDLES)) % BUNDLES;
        for _ in 0..AT_ONCE.min(self.bundles[from].objects.len() - OBJECTS / BUNDLES) {
            let objects = &mut self.bundles[from].objects;
            let is_plentiful = |kind: Kind| kind != WIDGET && objects.iter().filter(|it| it.kind == kind).count() > 2;
            let spare: Vec<usize> = (0..objects.len()).filter(|index| is_plentiful(objects[*index].kind)).collect();
            let Some(index) = spare.choose(&mut self.rng) else { break };
            let object = objects.swap_remove(*index);
            if self.rng.random_ratio(1, 5) {
                let revision = self.next_number();
                self.bundles[to].objects.push(Object { revision, ..object });
                self.handovers += 1;
            } else {
                self.note_absence(&object);
            }
        }
        self.publish(to).await?;
        self.publish(from).await
    }

    async fn recreate_one(&mut self, bundle: usize) -> anyhow::Result<()> {
        let frozen = self.bundles[bundle].objects.extract_if(.., |object| object.frozen_at.is_some()).next();
        let Some(object) = frozen else { return Ok(()) };
        self.note_absence(&object);
        self.recreations += 1;
        self.declare(bundle, Object { frozen_at: Some(self.counter + 1), ..object }).await
    }

    async fn add_one(&mut self, bundle: usize) -> anyhow::Result<()> {
        if let Some((home, object)) = self.dropped.take()
            && self.rng.random()
        {
            return self.declare_again(home, object).await;
        }
        let object = self.new_object(&RESIDENTS, "object")?;
        self.declare(bundle, object).await
    }

    async fn declare_again(&mut self, home: usize, object: Object) -> anyhow::Result<()> {
        self.declare(home, object.clone()).await?;
        let absence = self.absences.iter_mut().rfind(|absence| absence.name == object.name);
        absence.context("it was never dropped")?.until = Timestamp::now();
        Ok(())
    }

    /// The new Bundle declares it before the old one drops it, so it is declared throughout.
    async fn move_one(&mut self, from: usize) -> anyhow::Result<()> {
        let Some(object) = self.take_any(from) else { return Ok(()) };
        let to = (from + self.rng.random_range(1..BUNDLES)) % BUNDLES;
        self.declare(to, object).await?;
        self.handovers += 1;
        self.publish(from).await
    }

    async fn swap_visitor(&mut self) -> anyhow::Result<()> {
        for bundle in 0..BUNDLES {
            let visitor = self.bundles[bundle].objects.extract_if(.., |object| VISITORS.contains(&object.kind)).next();
            if let Some(visitor) = visitor {
                self.note_absence(&visitor);
                self.publish(bundle).await?;
            }
        }
        let bundle = self.rng.random_range(0..BUNDLES);
        let visitor = self.new_object(&VISITORS, "object")?;
        self.declare(bundle, visitor).await
    }

    async fn meddle(&mut self, bundle: usize) -> anyhow::Result<()> {
        let Some(object) = self.bundles[bundle].objects.choose(&mut self.rng).cloned() else { return Ok(()) };
        let edit = |patch: Value| Request::merge_patch(object.url(), &patch).manager("meddler");
        let request = match self.rng.random_range(0..10) {
            0 => return self.copy(&object).await,
            1..3 => Request::delete(object.url(), json!({})),
            3..5 => edit(json!({"metadata": {"labels": {"value": null}}})),
            5..8 if RESIDENTS.contains(&object.kind) => edit(json!({"data": {"value": WRONG}})),
            _ => edit(json!({"metadata": {"labels": {"value": WRONG}}})),
        };
        // The object or the server may be away, and one edit fewer does no harm.
        if self.cluster.send(request).await.is_ok() {
            self.meddlings += 1;
        }
        Ok(())
    }

    async fn copy(&mut self, original: &Object) -> anyhow::Result<()> {
        let copy = self.new_object(&[original.kind], "copy")?;
        // A Widget goes with its CRD, so its copy could not be expected to stay.
        if original.kind == WIDGET {
            return Ok(());
        }
        let Ok(Some(mut object)) = self.cluster.find(original.url()).await else { return Ok(()) };
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(copy.name);
        metadata["uid"] = Value::Null;
        metadata["resourceVersion"] = Value::Null;
        insist(&self.cluster, Request::create(copy.kind.collection(), Document::new(&object))).await?;
        self.copies.push_back(copy);
        self.meddlings += 1;
        if self.copies.len() > COPIES
            && let Some(oldest) = self.copies.pop_front()
        {
            insist(&self.cluster, Request::delete(oldest.url(), json!({}))).await?;
        }
        Ok(())
    }
}

/// Repeats a request through any outage, until it has had its effect.
pub async fn insist(cluster: &Cluster, request: Request) -> anyhow::Result<()> {
    let done_before = match request.method() {
        "POST" => Some(409),
        "DELETE" => Some(404),
        _ => None,
    };
    eventually(async || match cluster.send(request.clone()).await {
        Err(error) if done_before.is_none() || error.code() != done_before => Err(error.into()),
        _ => Ok(()),
    })
    .await
}
