//! Our own certificate authorities, and how the Secret holds them.

use std::collections::BTreeMap;

use anyhow::Context;
use chrono::{Datelike, TimeDelta};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use maint_core::time::{Time, rfc3339};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::{pki_types::PrivateKeyDer, sign::CertifiedKey};

/// Far longer than the time between rotations, so that a stalled rotation is an alert long before it is an outage.
const LIFETIME: TimeDelta = TimeDelta::days(365);

/// One generation of credentials. Each replica issues its own certificate from it.
#[derive(Clone, PartialEq)]
pub struct Authority {
    pub certificate: String,
    key: String,

    pub issued: Time,
}

/// A generation is trusted before it is used and for a while after, so that rotation fails no request.
#[derive(Clone, Debug, PartialEq)]
pub struct Keyring {
    pub previous: Option<Authority>,
    pub current: Authority,
    pub next: Option<Authority>,
}

impl std::fmt::Debug for Authority {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Authority").field("issued", &self.issued).finish_non_exhaustive()
    }
}

fn parameters(name: String, alternatives: Vec<String>, issued: Time) -> anyhow::Result<CertificateParams> {
    let day = |time: Time| rcgen::date_time_ymd(time.year(), time.month() as u8, time.day() as u8);
    let mut parameters = CertificateParams::new(alternatives)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    (parameters.not_before, parameters.not_after) = (day(issued - TimeDelta::days(1)), day(issued + LIFETIME));
    Ok(parameters)
}

/// The same for the same time, which is how the issuer is rebuilt from the Secret.
fn ca_parameters(issued: Time) -> anyhow::Result<CertificateParams> {
    let mut parameters = parameters(format!("maint-webhook CA {}", rfc3339(issued)), Vec::new(), issued)?;
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    Ok(parameters)
}

impl Authority {
    pub fn new(issued: Time) -> anyhow::Result<Self> {
        let key = KeyPair::generate()?;
        let certificate = ca_parameters(issued)?.self_signed(&key)?.pem();
        Ok(Self { certificate, key: key.serialize_pem(), issued })
    }

    /// A serving certificate for `names`.
    pub fn issue(&self, names: Vec<String>) -> anyhow::Result<CertifiedKey> {
        let issuer = Issuer::new(ca_parameters(self.issued)?, KeyPair::from_pem(&self.key)?);
        let (mut parameters, key) = (parameters("maint-webhook".into(), names, self.issued)?, KeyPair::generate()?);
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let chain = vec![parameters.signed_by(&key, &issuer)?.der().clone()];
        let provider = super::provider();
        Ok(CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()), &provider)?)
    }

    fn read(data: &BTreeMap<String, ByteString>, prefix: &str) -> anyhow::Result<Self> {
        let field = |name: &str| {
            let bytes = data.get(&format!("{prefix}{name}")).with_context(|| format!("it has no {prefix}{name}"))?;
            anyhow::Ok(String::from_utf8(bytes.0.clone())?)
        };
        let (certificate, key) = (field("ca.crt")?, field("ca.key")?);
        let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).ok().context("ca.crt is not PEM")?;
        let pair = KeyPair::from_pem(&key).context("ca.key is not a key")?;
        let matches = *pem.parse_x509()?.public_key().subject_public_key.data == *pair.public_key_raw();
        anyhow::ensure!(matches, "ca.crt and ca.key do not belong together");

        Ok(Self { certificate, key, issued: field("issued")?.parse()? })
    }
}

impl Keyring {
    pub fn all(&self) -> impl Iterator<Item = &Authority> {
        self.previous.iter().chain([&self.current]).chain(&self.next)
    }

    pub fn read(secret: &Secret) -> anyhow::Result<Self> {
        let data = secret.data.as_ref().context("it is empty")?;
        let (previous, next) = (Authority::read(data, "previous-").ok(), Authority::read(data, "next-").ok());
        Ok(Self { previous, current: Authority::read(data, "")?, next })
    }

    pub fn to_secret(&self) -> Secret {
        let generations =
            [("previous-", self.previous.as_ref()), ("", Some(&self.current)), ("next-", self.next.as_ref())];
        let mut data = BTreeMap::new();
        for (prefix, one) in generations.into_iter().filter_map(|(prefix, one)| Some((prefix, one?))) {
            let issued = one.issued.to_rfc3339();
            let fields = [("ca.crt", &one.certificate), ("ca.key", &one.key), ("issued", &issued)];
            data.extend(fields.map(|(name, text)| (format!("{prefix}{name}"), ByteString(text.clone().into_bytes()))));
        }
        Secret { data: Some(data), ..Secret::default() }
    }
}
