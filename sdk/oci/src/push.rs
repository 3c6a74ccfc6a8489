//! Uploading blobs and manifests.

use bytes::Bytes;
use reqwest::Method;

use crate::client::Access;
use crate::pull::exists;
use crate::{Client, Descriptor, Error, Reference, Repository, Request, Result};

impl Client {
    /// Uploads a blob unless the repository has it, and describes it as `media_type`.
    pub async fn push_blob(&self, repository: &Repository, media_type: &str, content: Bytes) -> Result<Descriptor> {
        let descriptor = Descriptor::of(media_type, &content);
        let probe = self.request(Method::HEAD, repository, &format!("blobs/{}", descriptor.digest))?;
        if exists(self.send(repository, Access::Push, probe).await)? {
            return Ok(descriptor);
        }
        let mut start = self.request(Method::POST, repository, "blobs/uploads/")?;
        start.body = Some(Bytes::new());
        let started = self.send(repository, Access::Push, start).await?;
        let location = started.header("location").and_then(|location| started.url().join(location).ok());
        let mut url = location.ok_or_else(|| Error::Protocol(format!("{repository} named no place to upload to")))?;
        url.query_pairs_mut().append_pair("digest", descriptor.digest.as_str());
        let upload = Request::new(Method::PUT, url).body("application/octet-stream", content)?;
        self.send(repository, Access::Push, upload).await?;
        Ok(descriptor)
    }

    /// Uploads a manifest or index under the reference's digest or tag, after all that it names.
    pub async fn push_manifest(&self, reference: &Reference, media_type: &str, content: Bytes) -> Result<Descriptor> {
        let descriptor = Descriptor::of(media_type, &content);
        let request =
            self.request(Method::PUT, &reference.repository, &format!("manifests/{}", reference.identifier()))?;
        self.send(&reference.repository, Access::Push, request.body(media_type, content)?).await?;
        Ok(descriptor)
    }
}
