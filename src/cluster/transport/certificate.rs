//! The few fields of an X.509 certificate that rustls does not hand out. It also parses only
//! version 3, while this takes any.

use std::ops::RangeInclusive;

use yasna::{
    ASN1Result, BERReader, BERReaderSeq, Tag, models::ObjectIdentifier, tags::TAG_UTCTIME,
};

const VERSION: u64 = 0;
const EXTENSIONS: u64 = 3;

const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const ANY_PURPOSE: &[u64] = &[2, 5, 29, 37, 0];
const SERVER_AUTHENTICATION: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];

/// What a certificate says of itself. Its signature is not checked.
pub struct CertificateFields {
    /// In seconds since 1970.
    pub validity: RangeInclusive<i64>,
    /// The `SubjectPublicKeyInfo`, in DER.
    pub public_key: Vec<u8>,
    /// Absent if it may be used for anything.
    purposes: Option<Vec<ObjectIdentifier>>,
}

impl CertificateFields {
    pub fn parse(der: &[u8]) -> ASN1Result<Self> {
        yasna::parse_der(der, |certificate| {
            certificate.read_sequence(|parts| {
                let fields = parts.next().read_sequence(Self::read)?;
                let _algorithm = parts.next().read_der()?;
                let _signature = parts.next().read_der()?;
                Ok(fields)
            })
        })
    }

    pub fn is_for_servers(&self) -> bool {
        let Some(purposes) = &self.purposes else {
            return true;
        };
        purposes.iter().any(|purpose| {
            [ANY_PURPOSE, SERVER_AUTHENTICATION].contains(&purpose.components().as_slice())
        })
    }

    /// RFC 5280, section 4.1.
    fn read(fields: &mut BERReaderSeq<'_, '_>) -> ASN1Result<Self> {
        let _version = fields.read_optional(|field| {
            field.read_tagged(Tag::context(VERSION), |version| version.read_u8())
        })?;
        let _serial_number = fields.next().read_der()?;
        let _algorithm = fields.next().read_der()?;
        let _issuer = fields.next().read_der()?;
        let validity = fields.next().read_sequence(read_validity)?;
        let _subject = fields.next().read_der()?;
        let public_key = fields.next().read_der()?;

        let mut purposes = None;
        while let Some(field) = fields.read_optional(|field| field.read_tagged_der())? {
            if field.tag() == Tag::context(EXTENSIONS) {
                purposes = yasna::parse_der(field.value(), read_purposes)?;
            }
        }
        Ok(Self {
            validity,
            public_key,
            purposes,
        })
    }
}

fn read_validity(dates: &mut BERReaderSeq<'_, '_>) -> ASN1Result<RangeInclusive<i64>> {
    let first = read_time(dates.next())?;
    let last = read_time(dates.next())?;
    Ok(first..=last)
}

fn read_time(time: BERReader<'_, '_>) -> ASN1Result<i64> {
    if time.lookahead_tag()? == TAG_UTCTIME {
        return Ok(time.read_utctime()?.datetime().unix_timestamp());
    }
    Ok(time.read_generalized_time()?.datetime().unix_timestamp())
}

fn read_purposes(extensions: BERReader<'_, '_>) -> ASN1Result<Option<Vec<ObjectIdentifier>>> {
    let values = extensions.collect_sequence_of(|one| one.read_sequence(read_if_key_usage))?;
    let Some(value) = values.into_iter().flatten().next() else {
        return Ok(None);
    };

    let purposes = yasna::parse_der(&value, |list| {
        list.collect_sequence_of(|purpose| purpose.read_oid())
    })?;
    Ok(Some(purposes))
}

fn read_if_key_usage(extension: &mut BERReaderSeq<'_, '_>) -> ASN1Result<Option<Vec<u8>>> {
    let id = extension.next().read_oid()?;
    let _is_critical = extension.read_optional(|flag| flag.read_bool())?;
    let value = extension.next().read_bytes()?;

    if id.components() == EXTENDED_KEY_USAGE {
        return Ok(Some(value));
    }
    Ok(None)
}
