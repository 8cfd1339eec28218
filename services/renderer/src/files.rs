//! Reads the selected files, has sops decrypt them, and remembers what must not be repeated.

use trueup_core::source::Problem;
use trueup_core::source::scrub::Scrubber;
use trueup_core::source::select::{Place, Selection, Use};
use trueup_core::source::sops::Encrypted;

use crate::confinement::Network;
use crate::job::Failure;
use crate::workshop::Workshop;

pub struct Files<'a> {
    pub workshop: &'a Workshop,
    pub selection: &'a mut Selection,
    pub scrubber: Scrubber,
    /// Whether a failure may have a cause outside the files, such as a missing tool, or an object that a chart looks up.
    pub may_pass: bool,
}

impl Files<'_> {
    /// Decrypting comes first, since the MAC covers the whole file as it was committed.
    pub fn read(&mut self, place: &Place) -> Result<Vec<u8>, Failure> {
        let file = self.selection.files[place].clone();
        let bytes = self.selection.read(place, &file.id)?;
        match file.used_as {
            Use::Data => Ok(bytes),
            Use::Yaml | Use::SecretData => self.decrypted(&place.to_string(), bytes),
        }
    }

    pub fn decrypted(&mut self, name: &str, bytes: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let Some(encrypted) = Encrypted::of(name, &bytes) else { return Ok(bytes) };
        let failed = |why: &str| Failure::Problem(Problem::render_failed(format!("{name} {why}")));
        let supplied = self.workshop.recipe.supplied.as_ref().ok();
        let identities = supplied.and_then(|supplied| supplied.identities.as_ref());
        let identities =
            identities.ok_or_else(|| failed("is encrypted with SOPS; name a Secret with its age key in `decrypt`"))?;
        if !encrypted.is_for_age() {
            return Err(failed(
                "is encrypted for no age key, and trueup uses no others; add one with `sops updatekeys`",
            ));
        }
        let job = self.workshop.job()?;
        job.write("keys", identities.as_bytes())?;
        job.write("encrypted", encrypted.text.as_bytes())?;
        let arguments = ["--config", "/dev/null", "--decrypt", "--input-type", encrypted.format, "--output-type"];
        let output = self.workshop.wait(job.run("sops", Network::None, |sops| {
            sops.env("SOPS_AGE_KEY_FILE", "keys").args(arguments).args([encrypted.format, "encrypted"])
        }))?;
        // Its words are left out: they have the MAC of the plain text, which could confirm a guess.
        match output.status.code() {
            Some(0) => {}
            Some(128) => {
                return Err(failed("is not encrypted for any key of the Secret in `decrypt`; add its key there"));
            }
            Some(24 | 25 | 51 | 52) => {
                return Err(failed("has been changed since it was encrypted; restore it, and edit it only with sops"));
            }
            _ => return Err(failed("cannot be read by sops; try `sops --decrypt` on it")),
        }
        match encrypted.format {
            "yaml" | "json" => self.scrubber.add_file(&output.stdout, &encrypted.text),
            _ => self.scrubber.add(&String::from_utf8_lossy(&output.stdout)),
        }
        Ok(output.stdout)
    }
}
