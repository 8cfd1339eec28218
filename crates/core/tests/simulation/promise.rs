//! What must hold, whatever goes wrong. `judge` checks it.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Promise {
    /// No object is deleted that is declared, unless to be recreated for a declaration that asks for that and has not
    /// been applied to it.
    ///
    /// Kubernetes cannot make the delete of one object depend on another, so a declaration may come too late to stop a
    /// delete that is under way. The object is then created again. A declaration is in time, and counts, as follows:
    ///
    /// - That of the deleting Bundle, or of a later one of its name, counts if it is stored when the applier makes its
    ///   fresh read. Only one that is stored between that read and the delete's arrival is too late.
    /// - That of another Bundle counts if it has stood without a break from the moment that the differ's view of
    ///   Bundles shows, until the delete arrives. If the delete is sent more than 5 s after it was planned, that moment
    ///   moves on by the excess. So the window is the lag of that view, 5 s, and the time of one request.
    KeepsDeclared,
    /// A Bundle prunes only an object on which trueup has put that very Bundle's tracking, and writes only to such an
    /// object or to one that it has declared.
    KeepsOthers,
    /// A Bundle that is deleted with `deletionPolicy: Orphan` or `--cascade=orphan` deletes no object.
    KeepsOrphans,
    /// No object is deleted that is marked `trueup.dev/prune: "false"`. Nor is one whose last declaration has that
    /// mark, once the cluster holds that fact anywhere:
    ///
    /// - The declaration has been applied to the object, whoever has removed the mark since.
    /// - The Bundle's status has recorded it, by the moment that the differ's view of Bundles shows.
    /// - The Bundle was deleted with that declaration, and its revision is not lost.
    ///
    /// A mark that is declared and dropped again before either write leaves no trace, and is not promised.
    KeepsProtected,
    /// Nothing is deleted on the strength of a read that has failed.
    ///
    /// - A Bundle whose revision cannot be read deletes nothing, unless it is being deleted and the revision is lost.
    /// - No other Bundle deletes what that revision declares, even if no watcher has ever read it.
    /// - A Bundle prunes nothing while the server refuses to list a kind that it declares.
    TrustsNoFailedRead,
    /// An object changes Bundles only by a handover. A Bundle hands it only to one that has declared it, and does not
    /// write to it while the Bundle that has applied it declares it still.
    HandsOver,
    /// No generation of a Bundle plans a write to an object that it holds, before the hold ends.
    RespectsHolds,
    /// A declaration is first written only after those of all lower waves have been, and an object is pruned only after
    /// all declarations have been.
    RespectsWaves,
    /// While an object exists, what is written to it under one Bundle name never goes back to an older declaration.
    NeverGoesBack,
    /// Once the faults end, all comes to rest with the latest declarations in force, and with nothing left to prune.
    /// Only a wave that waits for an object of another Bundle stays as it is.
    Converges,
    /// A Bundle that has been deleted, or has dropped a kind, leaves no object with its tracking behind.
    ///
    /// The exceptions are a Bundle that is deleted by force, a handover that is not taken up, and an object that got
    /// its tracking after the view in which the Bundle last looked for it.
    LeavesNothing,
    /// If some or all processes lose their memory when all is at rest, no object is written. That holds too where
    /// admission would now store a declaration differently, or the server would refuse it as a change.
    RestartWritesNothing,

    /// A revision that needs approval, or that its preflight refuses, writes nothing, prunes nothing and runs no hook.
    WaitsForApproval,
    /// A hook is created once for each rollout, unless `trueup sync` asks for more.
    ///
    /// A create cannot depend on another object, so one that was past its fresh read before the hook was first created
    /// may still arrive after that hook has run and been deleted.
    RunsHooksOnce,
    /// Nothing of a revision is written before its first hook has succeeded, and it is not complete before its last has.
    SkipsNoHook,
    /// An automatic rollback restores a revision that was healthy, and is not itself rolled back.
    RollsBackOnce,
    /// While a revision is held back, the objects are as the one in force declares them.
    DefendsEarlier,
}

#[derive(Debug, PartialEq)]
pub struct Breach(pub Promise, pub String);

impl Promise {
    pub fn broken(self, how: String) -> Result<(), Breach> {
        Err(Breach(self, how))
    }

    pub fn require(self, condition: bool, how: impl FnOnce() -> String) -> Result<(), Breach> {
        if condition { Ok(()) } else { self.broken(how()) }
    }
}
