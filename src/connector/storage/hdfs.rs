//! HDFS, through hdfs-native, which also follows a NameNode's failover.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use hadoop_native::security::user::Token;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, WriteOptions};

use super::ranged::Ranged;
use super::{Entry, Input, Output, Settings, Store, parse_url, runtime, unless_missing};

pub struct Hdfs(Client);

fn inside(path: &Path) -> String {
    format!("/{}", parse_url(path).map_or("", |(.., inside)| inside))
}

fn plainly(error: HdfsError) -> io::Error {
    match error {
        HdfsError::FileNotFound(_) => io::Error::new(ErrorKind::NotFound, "there is no such file"),
        HdfsError::NoSASLMechanism => io::Error::other("HDFS is secured with Kerberos; get a ticket with `kinit`"),
        HdfsError::GSSAPIError(.., cause) => io::Error::other(format!("{cause}; get a ticket with `kinit`")),
        // The rest is Java's stack.
        other => io::Error::other(other.to_string().lines().next().unwrap_or_default()),
    }
}

fn wait<T>(call: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
    runtime().block_on(call).map_err(plainly)
}

fn entry(path: PathBuf, status: &FileStatus) -> Entry {
    Entry { path, size: status.length as u64, is_folder: status.isdir, modified: status.modification_time as i64 }
}

impl Hdfs {
    pub fn connect(root: &str, settings: &Settings) -> io::Result<Hdfs> {
        let builder = ClientBuilder::new().with_url(root).with_config(settings.hadoop.clone());
        builder.with_io_runtime(runtime().handle().clone()).build().map(Hdfs).map_err(plainly)
    }
}

impl Ranged for FileReader {
    fn fetch(self: Arc<Self>, range: Range<u64>) -> BoxFuture<'static, io::Result<Vec<Bytes>>> {
        let [start, end] = [range.start, range.end].map(|offset| offset.min(self.file_length() as u64) as usize);
        Box::pin(async move { self.read_range_stream(start, end - start).try_collect().await.map_err(plainly) })
    }
}

struct Writer(FileWriter);

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        wait(self.0.write_bytes(Bytes::copy_from_slice(bytes)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Output for Writer {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        wait(self.0.close())
    }
}

impl Store for Hdfs {
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        unless_missing(wait(self.0.get_file_info(&inside(path))).map(|status| entry(path.into(), &status)))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let all = unless_missing(wait(self.0.list_status(&inside(folder), false)))?.unwrap_or_default();
        Ok(all
            .iter()
            .map(|status| entry(folder.join(status.path.rsplit('/').next().unwrap_or_default()), status))
            .collect())
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Input>> {
        Ok(Arc::new(wait(self.0.read(&inside(path)))?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(Writer(wait(self.0.create(&inside(path), WriteOptions::default().overwrite(true)))?)))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        wait(self.0.mkdirs(&inside(path), 0o777, true))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        wait(self.0.rename(&inside(from), &inside(to), true))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        wait(self.0.delete(&inside(path), true)).map(drop)
    }

    fn delegation_tokens(&self, renewer: &str) -> io::Result<Vec<Token>> {
        wait(self.0.get_delegation_tokens(renewer))
    }

    fn copy_permissions(&self, old: &Path, new: &Path) -> io::Result<()> {
        wait(self.0.set_permission(&inside(new), wait(self.0.get_file_info(&inside(old)))?.permission.into()))
    }
}
