//! A certificate for loopback from a CA of its own.

use std::{fs, path::Path};

/// All in PEM.
pub struct Identity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// With this common name.
    pub fn new(name: &str) -> Self {
        let [ca_key, key] = [(); 2].map(|()| rcgen::KeyPair::generate().expect("a key"));
        let mut ca = rcgen::CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let mut own = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).expect("a name");
        own.distinguished_name.push(rcgen::DnType::CommonName, name);
        Self {
            ca: ca.self_signed(&ca_key).expect("a CA").pem(),
            certificate: own.signed_by(&key, &rcgen::Issuer::new(ca, ca_key)).expect("a certificate").pem(),
            key: key.serialize_pem(),
        }
    }

    /// As `ca.crt`, `tls.crt` and `tls.key`.
    pub fn save(&self, folder: &Path) {
        fs::create_dir_all(folder).expect("a folder");
        for (file, text) in [("tls.key", &self.key), ("ca.crt", &self.ca), ("tls.crt", &self.certificate)] {
            fs::write(folder.join(file), text).expect("a file");
        }
    }

    pub fn load(folder: &Path) -> Self {
        let [ca, certificate, key] =
            ["ca.crt", "tls.crt", "tls.key"].map(|file| fs::read_to_string(folder.join(file)).expect("a file"));
        Self { ca, certificate, key }
    }
}
