//! AWS Signature Version 4, for reading one S3 object.

use std::fmt::Write;

use hmac::{Hmac, KeyInit, Mac};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};

use super::SetupError;
use super::credentials::secret_value;

const EMPTY_BODY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
/// In the order that the signature needs.
const SIGNED: [&str; 5] = [
    "host",
    "range",
    "x-amz-content-sha256",
    "x-amz-date",
    "x-amz-security-token",
];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

pub struct Signer {
    region: String,
    access_key: String,
    root_key: String,
    session_token: Option<HeaderValue>,
}

impl Signer {
    pub fn new(
        region: &str,
        access_key: &str,
        secret_key: &str,
        session_token: Option<&str>,
    ) -> Result<Signer, SetupError> {
        secret_value(region, "region")?;
        secret_value(access_key, "access key")?;
        let session_token = session_token.map(|token| secret_value(token, "session token"));
        Ok(Signer {
            region: region.to_owned(),
            access_key: access_key.to_owned(),
            root_key: format!("AWS4{secret_key}"),
            session_token: session_token.transpose()?,
        })
    }

    /// Also spells the path as it is signed, so that `+` stays a plus, and drops the query:
    /// an object needs none, and no list of sub-resources stays complete.
    pub fn sign<B>(&self, request: &mut Request<B>, now: jiff::Timestamp) {
        let key: Vec<u8> = percent_decode_str(request.uri().path()).collect();
        let path = percent_encode(&key, ESCAPED).to_string();
        // Only a path that escaping has grown past 64 KiB fails; S3 then refuses the signature.
        if let Ok(uri) = path.parse() {
            *request.uri_mut() = uri;
        }
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut canonical = format!("{}\n{path}\n\n", request.method());
        let headers = request.headers_mut();
        headers.insert("x-amz-content-sha256", HeaderValue::from_static(EMPTY_BODY));
        headers.insert("x-amz-date", time.parse().expect("digits and letters"));
        if let Some(token) = &self.session_token {
            headers.insert("x-amz-security-token", token.clone());
        }

        let mut names = Vec::with_capacity(SIGNED.len());
        for name in SIGNED
            .into_iter()
            .filter(|&name| headers.contains_key(name))
        {
            let values: Vec<_> = (headers.get_all(name).iter())
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect();
            let _ = writeln!(canonical, "{name}:{}", values.join(","));
            names.push(name);
        }
        let names = names.join(";");
        let _ = write!(canonical, "\n{names}\n{EMPTY_BODY}");

        let scope = [&time[..8], &self.region, "s3", "aws4_request"];
        let key = (scope.iter()).fold(self.root_key.as_bytes().to_vec(), |key, part| {
            mac(&key, part)
        });
        let (scope, digest) = (scope.join("/"), hex::encode(Sha256::digest(canonical)));
        let signature = mac(
            &key,
            &format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"),
        );
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope},SignedHeaders={names},Signature={}",
            self.access_key,
            hex::encode(signature),
        );
        let authorization = secret_value(&authorization, "signature");
        headers.insert(AUTHORIZATION, authorization.expect("checked in new"));
    }
}

fn mac(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signed(target: &str) -> Request<()> {
        let secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";
        let signer = Signer::new("us-east-1", "AKIAIOSFODNN7EXAMPLE", secret, None).unwrap();
        let mut request = Request::get(target)
            .header("host", "examplebucket.s3.amazonaws.com")
            .header("range", "bytes=0-9")
            .body(())
            .unwrap();
        signer.sign(&mut request, "2013-05-24T00:00:00Z".parse().unwrap());
        request
    }

    /// The "GET Object" example of Amazon's S3 API reference.
    #[test]
    fn gives_the_published_signature() {
        let request = signed("/test.txt");
        let authorization = request.headers()[AUTHORIZATION].to_str().unwrap();
        let expected = "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41";
        assert!(authorization.ends_with(expected), "{authorization}");
    }

    #[test]
    fn sends_the_key_as_it_is_signed_and_no_query() {
        let request = signed("/a%20b+c/%c3%a9(1)%7E?v=2");
        assert_eq!(request.uri(), "/a%20b%2Bc/%C3%A9%281%29~");
    }
}
