//! Has git check the signatures of commits and tags, with ssh-keygen and gpg.

use std::collections::HashMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use trueup_core::source::Problem;
use trueup_core::source::signers::{Signers, unverified};

use crate::tool;
use crate::transport::{self, io_problem};

const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_REMEMBERED: usize = 1000;

pub struct Verifier {
    /// That of the repository.
    home: PathBuf,
    signers: Signers,
    has_keyring: bool,
    verdicts: HashMap<String, bool>,
}

async fn succeeds(command: Command) -> Result<bool, Problem> {
    let output = tool::wait(tool::spawn(command), TIMEOUT, 1 << 20).await;
    let code = output.ok().and_then(|output| output.status.code());
    code.map(|code| code == 0).ok_or_else(|| Problem::unreachable("the check of the signature has not finished"))
}

impl Verifier {
    pub fn new(home: &Path, signers: Signers) -> Self {
        Self { home: home.into(), signers, has_keyring: false, verdicts: HashMap::new() }
    }

    /// `kind` is `commit` or `tag`, and `name` is what a message calls it.
    pub async fn verify(&mut self, kind: &str, id: &str, name: &str) -> Result<(), Problem> {
        if !self.verdicts.contains_key(id) {
            self.prepare().await.map_err(|problem| unverified(problem.message))?;
            let mut git = transport::local(&self.home, 16)?;
            git.env("TMPDIR", &self.home).env("GNUPGHOME", self.home.join("gnupg"));
            git.args(["-c", "gpg.ssh.allowedSignersFile=allowed_signers", "-c", "gpg.x509.program=false"]);
            git.arg(format!("verify-{kind}")).arg(id);
            if self.verdicts.len() >= MOST_REMEMBERED {
                self.verdicts.clear();
            }
            self.verdicts.insert(id.into(), succeeds(git).await?);
        }
        match self.verdicts[id] {
            true => Ok(()),
            false => Err(unverified(format!(
                "the {kind} {name} is not signed by any key of the Secret in `verify`; sign it, or add the key"
            ))),
        }
    }

    async fn prepare(&mut self) -> Result<(), Problem> {
        if self.has_keyring {
            return Ok(());
        }
        let keyring = self.home.join("gnupg");
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&keyring).map_err(io_problem)?;
        let files = [
            ("allowed_signers", self.signers.ssh.as_str()),
            ("keys.asc", &self.signers.pgp),
            // No agent is left running, and no key server is asked.
            ("gnupg/gpg.conf", "no-autostart\nno-auto-key-retrieve\ndisable-dirmngr\n"),
        ];
        files.iter().try_for_each(|(name, text)| std::fs::write(self.home.join(name), text)).map_err(io_problem)?;
        if !self.signers.ssh.is_empty() {
            tool::find("ssh-keygen")?;
        }
        if !self.signers.pgp.is_empty() {
            let mut gpg = tool::command(&tool::find("gpg")?, &self.home, 16);
            gpg.env("GNUPGHOME", keyring).args(["--batch", "--import", "keys.asc"]);
            if !succeeds(gpg).await? {
                return Err(unverified("gpg cannot read the PGP keys of the Secret in `verify`; export them again"));
            }
        }
        self.has_keyring = true;
        Ok(())
    }
}
