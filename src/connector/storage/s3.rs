//! S3, through object_store, which pages listings and retries requests. A folder is only a prefix of names.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use super::ranged::Ranged;
use super::{Entry, Input, Output, Settings, Store, parse_url, runtime, unless_missing};

/// An upload has at most 10,000 parts.
const PART_BYTES: usize = 16 << 20;
/// S3 copies no larger object in one request.
const MAX_COPIED_BYTES: u64 = 5_000_000_000;

pub struct Bucket(Arc<dyn ObjectStore>);

fn key(path: &Path) -> io::Result<Key> {
    Key::parse(parse_url(path).map_or("", |(.., inside)| inside)).map_err(io::Error::other)
}

/// A refusal's body is left out, since it repeats the request's credentials.
fn plainly(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let between = |start: &str, end: &str| Some(text.split_once(start)?.1.split_once(end)?.0);
    match (&error, between("<Code>", "</Code>")) {
        (object_store::Error::NotFound { .. }, None | Some("NoSuchKey")) => {
            io::Error::new(ErrorKind::NotFound, "there is no such object")
        }
        (object_store::Error::Precondition { .. }, _) => io::Error::other("it was replaced while it was being read"),
        (_, Some(code)) => {
            io::Error::other(format!("{code}: {}", between("<Message>", "</Message>").unwrap_or_default()))
        }
        _ => io::Error::other(text),
    }
}

fn wait<T>(call: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    runtime().block_on(call).map_err(plainly)
}

fn entry(path: PathBuf, object: Option<&ObjectMeta>) -> Entry {
    let (size, modified) = object.map_or((0, 0), |object| (object.size, object.last_modified.timestamp_millis()));
    Entry { path, size, is_folder: object.is_none(), modified }
}

impl Bucket {
    pub fn connect(name: &str, settings: &Settings) -> io::Result<Bucket> {
        #[expect(deprecated, reason = "it is the provider that is built in")]
        let _already_there = rustls::crypto::ring::default_provider().install_default();
        // The usual ten retries can be over in two seconds, before a server has restarted.
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: 1000, retry_timeout: Duration::from_secs(40) };
        let mut builder = AmazonS3Builder::new().with_bucket_name(name).with_retry(retry);
        for (name, value) in &settings.aws {
            let Ok(setting) = name.parse() else { continue };
            builder = match name.starts_with("aws_endpoint") {
                true if !value.contains("://") => builder.with_config(setting, format!("https://{value}")),
                true => builder.with_config(setting, value).with_allow_http(value.starts_with("http://")),
                false => builder.with_config(setting, value),
            };
        }
        Ok(Bucket(Arc::new(builder.build().map_err(plainly)?)))
    }

    fn object(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        if key.as_ref().is_empty() { Ok(None) } else { unless_missing(wait(self.0.head(key))) }
    }

    /// The object of this name, or else all below it.
    fn objects(&self, key: &Key) -> io::Result<Vec<ObjectMeta>> {
        self.object(key)?.map_or_else(|| wait(self.0.list(Some(key)).try_collect()), |object| Ok(vec![object]))
    }

    fn upload(&self, key: Key) -> Box<Upload> {
        Box::new(Upload(Some(BufWriter::with_capacity(self.0.clone(), key, PART_BYTES).with_max_concurrency(2))))
    }

    fn download(&self, key: Key) -> Arc<dyn Input> {
        Arc::new(Object { store: self.0.clone(), key, first_seen: OnceLock::new() })
    }
}

struct Object {
    store: Arc<dyn ObjectStore>,
    key: Key,
    first_seen: OnceLock<ObjectMeta>,
}

impl Ranged for Object {
    fn fetch(self: Arc<Self>, range: Range<u64>) -> BoxFuture<'static, io::Result<Vec<Bytes>>> {
        let fetch = async move {
            let seen = self.first_seen.get();
            if seen.is_some_and(|object| object.size <= range.start) {
                return Ok(Vec::new());
            }
            let if_match = seen.and_then(|object| object.e_tag.clone());
            match self
                .store
                .get_opts(
                    &self.key,
                    GetOptions { range: Some(range.clone().into()), if_match, ..GetOptions::default() },
                )
                .await
            {
                Ok(answer) => {
                    self.first_seen.get_or_init(|| answer.meta.clone());
                    answer.into_stream().try_collect().await
                }
                // A range that starts past the end is refused.
                Err(error)
                    if error.to_string().contains("416") && self.store.head(&self.key).await?.size <= range.start =>
                {
                    Ok(Vec::new())
                }
                Err(error) => Err(error),
            }
        };
        Box::pin(async { fetch.await.map_err(plainly) })
    }
}

/// The object appears whole when it is finished.
struct Upload(Option<BufWriter>);

fn unwrapped(error: io::Error) -> io::Error {
    error.downcast().map_or_else(|other| other, plainly)
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        runtime().block_on(self.0.as_mut().expect("not finished").write(bytes)).map_err(unwrapped)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        runtime().block_on(self.0.take().expect("not finished").shutdown()).map_err(unwrapped)
    }
}

/// The parts of an upload that is neither finished nor aborted are kept, and paid for.
impl Drop for Upload {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|upload| _ = wait(upload.abort()));
    }
}

impl Store for Bucket {
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        let key = key(path)?;
        match self.object(&key) {
            Ok(Some(object)) => Ok(Some(entry(path.into(), Some(&object)))),
            // The answer to HEAD has no body, so a listing says more about what is wrong.
            outcome => wait(self.0.list(Some(&key)).try_next())
                .and_then(|first| outcome.and(Ok(first.map(|_| entry(path.into(), None))))),
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let prefix = key(folder)?;
        let listed = wait(self.0.list_with_delimiter(Some(&prefix)))?;
        let files = listed.objects.iter().map(|object| (&object.location, Some(object)));
        // Consoles mark a folder with an empty object of its own name.
        let all = files.chain(listed.common_prefixes.iter().map(|key| (key, None))).filter(|(key, _)| **key != prefix);
        Ok(all.map(|(key, object)| entry(folder.join(key.filename().unwrap_or_default()), object)).collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Input>> {
        Ok(self.download(key(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        Ok(self.upload(key(path)?))
    }

    fn make_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Each object is copied, whole. The old ones go once all are.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let (old, new) = (key(from)?, key(to)?);
        for object in self.objects(&old)? {
            let copy = Key::from_iter(new.parts().chain(object.location.prefix_match(&old).into_iter().flatten()));
            if object.size <= MAX_COPIED_BYTES {
                wait(self.0.copy(&object.location, &copy))?;
            } else {
                let mut output = self.upload(copy);
                io::copy(&mut self.download(object.location).stream(0..object.size), &mut output)
                    .and_then(|_| output.finish())?;
            }
        }
        self.remove(from)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let keys = self.objects(&key(path)?)?.into_iter().map(|object| Ok(object.location));
        wait(self.0.delete_stream(futures::stream::iter(keys).boxed()).try_collect::<Vec<_>>()).map(drop)
    }
}
