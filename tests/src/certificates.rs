//! A certificate authority of a test's own, by openssl.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use trueup_sandbox::{Folder, tool};

use crate::Clock;

const DAY: i64 = 24 * 3600;
const P_256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

pub struct Authority {
    pub certificate: PathBuf,
    folder: Folder,
}

/// Both files are PEM.
pub struct Pair {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// How a certificate differs from one that is valid for a day, for a client and for 127.0.0.1.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Plain,
    /// X.509 v1, which has no extensions.
    Version1,
    P521,
    EndsInSeconds(i64),
}

impl Authority {
    pub fn new() -> Result<Self> {
        let folder = Folder::new()?;
        folder.write("extensions", "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=serverAuth,clientAuth\n")?;
        let authority = Self { certificate: folder.path().join("ca.crt"), folder };
        authority.openssl(&format!("req -x509 -newkey {P_256} -nodes -keyout ca.key -out ca.crt -subj /CN=ca"), 0)?;
        Ok(authority)
    }

    /// To an API server that trusts the authority, its holder is an administrator.
    pub fn issue(&self, sort: Sort) -> Result<Pair> {
        let name = rand::random::<u32>().to_string();
        let key = if sort == Sort::P521 { "ec -pkeyopt ec_paramgen_curve:P-521" } else { P_256 };
        let subject = "-subj /O=system:masters/CN=somebody";
        self.openssl(&format!("req -newkey {key} -nodes -keyout {name}.key -out {name}.csr {subject}"), 0)?;
        let extensions = if sort == Sort::Version1 { "" } else { "-extfile extensions" };
        let backdating = if let Sort::EndsInSeconds(seconds) = sort { seconds - DAY } else { 0 };
        let signing = format!("-CA ca.crt -CAkey ca.key -set_serial {name} -days 1 {extensions}");
        self.openssl(&format!("x509 -req -in {name}.csr -out {name}.crt {signing}"), backdating)?;
        let file = self.folder.path().join(name);
        Ok(Pair { certificate: file.with_extension("crt"), key: file.with_extension("key") })
    }

    fn openssl(&self, arguments: &str, skew: i64) -> Result<()> {
        let mut command = Command::new(tool("openssl")?);
        if skew != 0 {
            let clock = Clock::new(&self.folder)?;
            clock.skew(skew)?;
            command.envs(clock.environment()?);
        }
        let output = command.args(arguments.split_whitespace()).current_dir(self.folder.path()).output()?;
        ensure!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}
